// Package cgroup bounds the memory and the processes of a whole process tree.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

const (
	mountPoint = "/sys/fs/cgroup"
	prefix     = "sbx-"
	hint       = "start sbx in a cgroup that you own, as with: systemd-run --user --scope sbx run ..."
)

// Limits are the groups of one run.
type Limits struct {
	// Entrances are the "cgroup.procs" files that the command is to be written to.
	Entrances []*os.File
	// ProcsByRlimit, if not 0, is a limit on processes that no group enforces.
	ProcsByRlimit int

	// groups are locked directories, by the directory that each was made in.
	groups map[string]*os.File
}

// Limit makes groups that enforce the limits, of which 0 is none.
func Limit(memory int64, procs int) (*Limits, error) {
	l := &Limits{groups: map[string]*os.File{}}
	if memory > 0 {
		if err := l.limitMemory(strconv.FormatInt(memory, 10)); err != nil {
			l.Close()
			return nil, &profile.Error{Err: fmt.Errorf("cannot limit memory here: %w", err), Hint: hint}
		}
	}
	if procs > 0 {
		dir, _, err := l.group("pids")
		if err == nil {
			err = set(dir, "pids.max", strconv.Itoa(procs))
		}
		if err != nil && !rlimitHolds() {
			l.Close()
			return nil, &profile.Error{Err: fmt.Errorf("cannot limit processes here: %w", err), Hint: hint}
		} else if err != nil {
			l.ProcsByRlimit = procs
		}
	}
	return l, nil
}

func (l *Limits) limitMemory(bytes string) error {
	dir, unified, err := l.group("memory")
	if err != nil {
		return err
	}
	limit, swapLimit, swap := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes
	if unified {
		limit, swapLimit, swap = "memory.max", "memory.swap.max", "0"
	}
	if err := set(dir, limit, bytes); err != nil {
		return err
	}
	var info unix.Sysinfo_t
	if err := set(dir, swapLimit, swap); err != nil && (unix.Sysinfo(&info) != nil || info.Totalswap > 0) {
		return fmt.Errorf("swap would escape the limit: %w", err)
	}
	return nil
}

// rlimitHolds reports whether RLIMIT_NPROC counts by user namespace, as it does
// from Linux 5.14, and binds this user, as it never does root.
func rlimitHolds() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name) // zeros are too old
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return os.Getuid() != 0 && (major > 5 || major == 5 && minor >= 14)
}

func set(dir, name, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func words(dir, name string) []string {
	data, _ := os.ReadFile(filepath.Join(dir, name)) // none if it is absent
	return strings.Fields(string(data))
}

// home returns the directory in which a new group would have the controller.
func home(controller string) (dir string, unified bool, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), controller):
			return filepath.Join(mountPoint, controller, fields[2]), false, nil
		case fields[1] == "":
			// A group that holds processes hands on no controller, so the new one is its sibling.
			for _, path := range []string{fields[2], filepath.Dir(fields[2])} {
				if path = filepath.Join(mountPoint, path); dir == "" && slices.Contains(words(path, "cgroup.subtree_control"), controller) {
					dir = path
				}
			}
		}
	}
	if err == nil && dir == "" {
		err = fmt.Errorf("no cgroup offers the %s controller", controller)
	}
	return dir, true, err
}

func (l *Limits) group(controller string) (dir string, unified bool, err error) {
	parent, unified, err := home(controller)
	if err != nil {
		return "", false, err
	}
	if group := l.groups[parent]; group != nil {
		return group.Name(), unified, nil
	}
	removeStale(parent)
	// Until a new group is locked, another run may take it for a killed run's.
	// That run may be stopped as it does, so this one makes another and does not wait.
	const attempts = 100
	for range attempts {
		if dir, err = l.newGroup(parent); !errors.Is(err, errTaken) {
			break
		}
	}
	return dir, unified, err
}

var errTaken = errors.New("other runs keep removing the new group")

func (l *Limits) newGroup(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	var entrance *os.File
	group, err := lock(dir, unix.LOCK_SH)
	if err == nil {
		if entrance, err = os.OpenFile(filepath.Join(dir, "cgroup.procs"), os.O_WRONLY, 0); err != nil {
			group.Close()
		}
	}
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) {
		return "", errTaken
	} else if err != nil {
		return "", err
	}
	l.groups[parent], l.Entrances = group, append(l.Entrances, entrance)
	return dir, nil
}

// removeStale removes the groups that killed runs left in parent.
func removeStale(parent string) {
	entries, _ := os.ReadDir(parent) // the next run tries again
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), prefix) {
			continue
		}
		if f, err := lock(filepath.Join(parent, e.Name()), unix.LOCK_EX); err == nil {
			_ = unix.Rmdir(f.Name()) // its last processes may still be dying
			f.Close()
		}
	}
}

// lock never waits.
func lock(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err == nil {
		if err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err != nil {
			f.Close()
		}
	}
	return f, err
}

// Close removes the groups, and says which limits were hit. Call it once the command has ended.
func (l *Limits) Close() (notices []profile.Notice) {
	for _, f := range l.Entrances {
		f.Close()
	}
	for _, group := range l.groups {
		counted := func(file, event string) bool {
			fields := words(group.Name(), file)
			i := slices.Index(fields, event)
			return i >= 0 && i+1 < len(fields) && fields[i+1] != "0"
		}
		if counted("memory.events", "oom_kill") || counted("memory.oom_control", "oom_kill") {
			notices = append(notices, profile.Notice{Text: "a process was killed for going over --max-memory"})
		}
		if counted("pids.events", "max") {
			notices = append(notices, profile.Notice{Text: "a process could not start because of --max-procs"})
		}
		_ = unix.Rmdir(group.Name()) // or the next run does
		group.Close()
	}
	return notices
}
