package links

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A form is how an entry of the host's is shown.
type form uint8

const (
	asCopy form = iota
	asLink
	asMount
	// asMixed is a directory whose entries each have a form of their own.
	asMixed
	// asUpper is a directory that has had an overlay, and holds what that has noted.
	asUpper
)

// A record says what a name has been given, and so tells a command's changes from the host's.
type record struct {
	Form form
	// Made is set if a directory is the follower's work, and not a command's.
	Made bool
	// Since is set for a directory that has taken the place of the follower's. What the host had in it by then does not show.
	Since         int64
	Source, Shown stamp
	Below         map[string]*record
}

// A stamp changes whenever a file does. Times are in nanoseconds, and Born is 0 where the file system has none.
type stamp struct {
	Inode                         uint64
	Mode                          uint32
	Size, Born, Changed, Modified int64
}

func (s stamp) kind() uint32 { return s.Mode & unix.S_IFMT }
func (s stamp) isDir() bool  { return s.kind() == unix.S_IFDIR }

func (s stamp) isSameFile(other stamp) bool {
	return s.Inode == other.Inode && s.Born == other.Born && s.kind() == other.kind()
}

// isLike reports whether one file may be an unchanged copy of another.
func (s stamp) isLike(other stamp) bool {
	return s.kind() == unix.S_IFREG && s.Modified == other.Modified && s.Size == other.Size && s.Mode == other.Mode
}

// arrived is when an entry came to be at its name, as near as its times tell.
// A directory's change time also moves when a program goes on using the old one.
func (s stamp) arrived() int64 {
	if s.isDir() && s.Born != 0 {
		return s.Born
	}
	return s.Changed
}

// applyTo gives a copy the original's mode and time.
func (s stamp) applyTo(fd int) error {
	if err := unix.Chmod(fdPath(fd), s.Mode&0o1777); err != nil {
		return err
	}
	return unix.UtimesNano(fdPath(fd), s.times())
}

func (s stamp) giveTime(dir int, name string) error {
	return unix.UtimesNanoAt(dir, name, s.times(), unix.AT_SYMLINK_NOFOLLOW)
}

func (s stamp) times() []unix.Timespec {
	return []unix.Timespec{unix.NsecToTimespec(s.Modified), unix.NsecToTimespec(s.Modified)}
}

// statx follows no link, and waits for no automounter or file server. An empty name means dir itself.
func statx(dir int, name string) (st unix.Statx_t, ok bool) {
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	return st, err == nil && st.Mask != 0
}

func stampOf(st unix.Statx_t) stamp {
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return stamp{st.Ino, uint32(st.Mode), int64(st.Size), nanoseconds(st.Btime), nanoseconds(st.Ctime), nanoseconds(st.Mtime)}
}

func stampAt(dir int, name string) (_ stamp, exists bool) {
	st, ok := statx(dir, name)
	return stampOf(st), ok
}

// note records that a name has just been given a form.
func (f *Follower) note(p place, host *entry, as form) *record {
	r := p.add(host.name)
	r.Form, r.Source, f.dirty = as, host.stamp, true
	r.Shown, _ = stampAt(p.Own, host.name)
	return r
}

func (r *record) add(name string) *record {
	if r.Below == nil {
		r.Below = map[string]*record{}
	}
	if r.Below[name] == nil {
		r.Below[name] = &record{}
	}
	return r.Below[name]
}

// recordsFile ends in the version of its format, which is a line for each record, parents first.
// Without it, the copies that a killed process has left would pass for a command's files.
const recordsFile = "records-1"

func (f *Follower) load() *record {
	if f.top != nil {
		return f.top
	}
	f.top = &record{}
	data, _ := os.ReadFile(fdPath(f.Drafts) + "/" + recordsFile) // there is none at first
	for lines := bufio.NewScanner(bytes.NewReader(data)); lines.Scan(); {
		var path string
		var r record
		h, o := &r.Source, &r.Shown
		if _, err := fmt.Sscanf(lines.Text(), "%q %d %t %d {%d %d %d %d %d %d} {%d %d %d %d %d %d}", &path, &r.Form, &r.Made, &r.Since,
			&h.Inode, &h.Mode, &h.Size, &h.Born, &h.Changed, &h.Modified, &o.Inode, &o.Mode, &o.Size, &o.Born, &o.Changed, &o.Modified); err != nil {
			break
		}
		at := f.top
		for name := range strings.SplitSeq(path, "/") {
			at = at.add(name)
		}
		*at = r
	}
	return f.top
}

func (f *Follower) save() {
	if path := fdPath(f.Drafts) + "/" + recordsFile; f.dirty {
		f.dirty = os.WriteFile(path+".new", f.top.append(nil, ""), 0o600) != nil || os.Rename(path+".new", path) != nil
	}
}

func (r *record) append(b []byte, rel string) []byte {
	for name, r := range r.Below {
		b = fmt.Appendf(strconv.AppendQuote(b, rel+name), " %d %t %d %v %v\n", r.Form, r.Made, r.Since, r.Source, r.Shown)
		b = r.append(b, rel+name+"/")
	}
	return b
}
