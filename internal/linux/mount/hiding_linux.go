package mount

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// A hider is a Hiding that is ready for questions.
type hider struct {
	Hiding
	rules *rules.RuleSet
	spent allowance
}

func newHider(h Hiding) *hider { return &hider{Hiding: h, rules: rules.NewRuleSet(h.Rules...)} }

// hides reports whether what is at path now must be hidden. target is where it leads, if it is a link.
func (h *hider) hides(path, target string) bool {
	if before, ok := h.Links[path]; ok && (target == "" || target != before) {
		return true
	}
	return h.rules.Access(path) == rules.Hidden
}

// An entry is a name in a directory of the host's.
type entry struct {
	name string
	// kind holds the S_IFMT bits.
	kind uint32
	// target is where a link leads.
	target string
	hidden bool
	// draft is set for what was being written, at the start, to replace a hidden path.
	draft bool
}

// list returns the entries of the directory that fd holds and that has the given path.
func (h *hider) list(fd int, path string) ([]entry, error) {
	readable, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(readable), path)
	defer dir.Close()
	found, err := dir.ReadDir(-1)
	entries := make([]entry, len(found))
	for i, e := range found {
		entries[i] = h.describe(fd, path, e.Name(), fileKinds[e.Type()])
	}
	return entries, err
}

var fileKinds = map[fs.FileMode]uint32{
	0: unix.S_IFREG, fs.ModeDir: unix.S_IFDIR, fs.ModeSymlink: unix.S_IFLNK, fs.ModeSocket: unix.S_IFSOCK, fs.ModeNamedPipe: unix.S_IFIFO,
}

func (h *hider) describe(fd int, dir, name string, kind uint32) entry {
	e := entry{name: name, kind: kind}
	if kind == unix.S_IFLNK {
		e.target = readLink(fd, name)
	}
	e.hidden = h.hides(fspath.Child(dir, name), e.target) || slices.Contains(h.Dirs[dir].Awaited, name) || slices.Contains(h.Dirs[dir].Frozen, name)
	return e
}

// listAtStart is list, with the drafts marked. ok is false if the directory cannot be listed or is past the bounds.
func (h *hider) listAtStart(fd int, path string) (entries []entry, ok bool) {
	dir := h.Dirs[path]
	entries, err := h.list(fd, path)
	ordinary := 0
	for _, e := range entries {
		if !e.hidden {
			ordinary++
		}
	}
	if err != nil || !h.spent.take(dir, ordinary) {
		return nil, false
	}
	deadline := time.Now().Add(draftTimeAtStart)
	for i, e := range entries {
		entries[i].draft = !e.hidden && dir.namedAfterHidden(e.name) && !stays(fd, e.name, deadline)
	}
	return entries, true
}

// stays waits until an entry is too old to be a draft, and reports whether it is still there.
func stays(dir int, name string, deadline time.Time) bool {
	first, err := statx(dir, name)
	for st := first; err == nil && st.is(first); st, err = statx(dir, name) {
		if !st.youngerThan(draftTimeAtStart) || time.Now().After(deadline) {
			return true
		}
		time.Sleep(time.Millisecond)
	}
	return false
}

type fileID struct{ dev, ino uint64 }

// A status is what sbx uses of statx's answer.
type status struct {
	id   fileID
	kind uint32
	mode uint16
	// born is the time of the last change, on a file system that does not record births.
	born, changed        time.Time
	deleted, isMountRoot bool
}

// statx follows no link, and waits for no automounter or file server. An empty name means dir itself.
func statx(dir int, name string) (status, error) {
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	var st unix.Statx_t
	err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	if st.Mask&unix.STATX_BTIME == 0 {
		st.Btime = st.Ctime
	}
	return status{
		id: fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}, kind: uint32(st.Mode & unix.S_IFMT), mode: st.Mode &^ unix.S_IFMT,
		born: time.Unix(st.Btime.Sec, int64(st.Btime.Nsec)), changed: time.Unix(st.Ctime.Sec, int64(st.Ctime.Nsec)),
		deleted: st.Nlink == 0, isMountRoot: st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, err
}

// is reports whether both are of one file. An inode's number alone is soon used again.
func (s status) is(other status) bool { return s.id == other.id && s.born.Equal(other.born) }

func (s status) youngerThan(age time.Duration) bool { return time.Since(s.born).Abs() < age }

// readLink returns "" for anything but a link.
func readLink(dir int, name string) string {
	var buf [unix.PathMax]byte
	n, _ := unix.Readlinkat(dir, name, buf[:])
	return string(buf[:max(n, 0)])
}

// isGone reports whether err means that a path, or a directory on the way, has been removed or replaced.
func isGone(err error) bool {
	return slices.ContainsFunc([]error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ESTALE}, func(e error) bool { return errors.Is(err, e) })
}

// isChanged is isGone, and also the answers to a mount whose source and target are no longer of one kind.
func isChanged(err error) bool { return isGone(err) || errors.Is(err, unix.EINVAL) }
