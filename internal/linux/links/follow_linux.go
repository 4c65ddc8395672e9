package links

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// A Follower keeps a private directory's links in step with the host's entries.
type Follower struct {
	// Since is when it last looked. An entry that has not changed from then on has had its link,
	// so if that is missing, a command has removed it.
	Since time.Time
	// recent has the entries that were given a link in the last look, since files' times are coarse.
	recent map[string]unix.Timespec
}

// Follow borrows what the host has made, and drops the links to what it has removed. It reports whether it has borrowed anything.
func (f *Follower) Follow(top Pair) bool {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // the clock of files' times, which every kernel has
	borrowed := map[string]unix.Timespec{}
	if f.follow(top, borrowed) != nil {
		return false
	}
	f.Since, f.recent = time.Unix(now.Unix()), borrowed
	return len(borrowed) > 0
}

func (f *Follower) follow(p Pair, borrowed map[string]unix.Timespec) error {
	var st unix.Stat_t
	if err := unix.Fstat(p.Own, &st); err != nil || st.Mode&0o1777 == PlaceholderMode {
		return err
	}
	hosts, err := List(p.Host, 0)
	if err != nil {
		return err
	}
	owns, err := List(p.Own, 0)
	if err != nil {
		return err
	}
	lacking := make(map[string]bool, len(hosts))
	for _, e := range hosts {
		lacking[e.Name()] = true
	}
	for _, e := range owns {
		switch name := e.Name(); {
		case e.IsDir() && lacking[name]:
			_ = p.In(name, func(p Pair) error { return f.follow(p, borrowed) }) // the host's may be no directory
		case e.Type() == fs.ModeSymlink && !lacking[name] && p.Borrows(name):
			_ = unix.Unlinkat(p.Own, name, 0) // it leads nowhere otherwise
		}
		delete(lacking, e.Name())
	}
	for name := range lacking {
		var st unix.Statx_t
		// One that cannot be asked, such as another user's FUSE mount, could not be read either.
		if unix.Statx(p.Host, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, unix.STATX_CTIME, &st) != nil {
			continue
		}
		key, changed := p.Alias+"/"+name, unix.Timespec{Sec: st.Ctime.Sec, Nsec: int64(st.Ctime.Nsec)}
		// A mount has the times of its own file system.
		isNew := !time.Unix(changed.Unix()).Before(f.Since) || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
		if last, ok := f.recent[key]; ok && last == changed && isNew {
			borrowed[key] = changed
		} else if isNew && p.Borrow(name) == nil {
			borrowed[key] = changed
		}
	}
	return nil
}

// RemoveAll removes each entry that picks accepts, at any depth of Own.
func (p Pair) RemoveAll(picks func(Pair, fs.DirEntry) bool) {
	entries, _ := List(p.Own, 0) // what cannot be listed keeps them
	for _, e := range entries {
		if picks(p, e) {
			_ = unix.Unlinkat(p.Own, e.Name(), 0)
		} else if !e.IsDir() {
			continue
		} else if sub, err := open(p.Own, e.Name(), unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
			Pair{sub, -1, p.Alias + "/" + e.Name()}.RemoveAll(picks)
			unix.Close(sub)
		}
	}
}
