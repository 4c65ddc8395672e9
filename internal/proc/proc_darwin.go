package proc

import (
	"encoding/binary"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const zombie = 5 // SZOMB

// Identify returns a running process, and its parent's number.
func Identify(pid int) (id Identity, parent int, ok bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || info.Proc.P_stat == zombie {
		return id, 0, false
	}
	return Identity{pid, uint64(info.Proc.P_starttime.Nano())}, int(info.Eproc.Ppid), true
}

// Args returns the command line of a process, or nil.
func Args(pid int) []string {
	// A count, the program's path, padding, and then the arguments and the environment.
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < 4 {
		return nil
	}
	_, rest, _ := strings.Cut(string(data[4:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[:min(len(words), int(binary.NativeEndian.Uint32(data)))]
}

// Args returns the process's command line, or nil.
func (p Process) Args() []string { return Args(p.listed) }

// addUnseen lists the processes, and reports whether a new one had ended.
func (t Table) addUnseen(seen map[int]bool) (missed bool) {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // what cannot be listed cannot be told of
	for _, info := range infos {
		pid := int(info.Proc.P_pid)
		if seen[pid] || pid == 0 { // to getsid, 0 is the caller
			continue
		}
		seen[pid] = true
		if session, err := unix.Getsid(pid); err != nil || info.Proc.P_stat == zombie {
			missed = true
		} else {
			t[pid] = Process{pid, int(info.Eproc.Ppid), int(info.Eproc.Pgid), session, pid, uint64(info.Proc.P_starttime.Nano())}
		}
	}
	return missed
}

// Descendants returns those of this process. An orphan is nobody's here: a [Family] keeps track of those.
func Descendants() Table {
	return All().Beneath(func(p Process) bool { return p.Parent == os.Getpid() })
}

// View identifies the file system that a process sees. Here all see the same.
func View(int) string { return "/" }

// raiseFileLimit does nothing, since that limit does not bound the passing of descriptors here.
func raiseFileLimit() {}

func nice() int {
	value, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // cannot fail for this process
	return value
}

// SetName does nothing: a process has its program's name here.
func SetName(string) {}
