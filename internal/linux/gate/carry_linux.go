package gate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// A held copy is a mount of its own, and a real protected file may not move at all, so no rename takes
// a name into or out of one. mv then copies, and git gives up. For the programs whose changes are
// held, the gate therefore does what mv would. Each step is judged as a call of its own.

func (r *request) renameOrCarry(from, to name, flags uint) answer {
	a := r.rename(from, to, flags)
	failed := r.refusal != nil || a.errno == unix.EXDEV || a.errno == unix.EBUSY
	if !failed || r.again != 0 || r.Holder == nil || flags&^unix.RENAME_NOREPLACE != 0 || !r.Holder.Serves(int(r.tid)) {
		return a
	}
	source, _, ok1 := r.locate(from, pass)
	dest, _, ok2 := r.locate(to, pass)
	if r.again = 0; !ok1 || !ok2 || !r.canCarry(source, dest, flags) {
		return a
	}
	r.refusal = nil
	return result(r.carry(source.path, dest.path))
}

// canCarry reports whether a move involves a copy, and no step of it would be refused. It could not be taken back halfway.
func (r *request) canCarry(source, dest Entry, flags uint) (can bool) {
	st, err := source.Stat()
	if over, overErr := dest.Stat(); err != nil || fspath.Within(dest.path, source.path) ||
		overErr == nil && (flags != 0 || KindOf(st) == fspath.Dir || KindOf(over) == fspath.Dir) {
		return false
	}
	err = filepath.WalkDir(source.path, func(from string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isHeld := false
		for _, path := range []string{from, dest.path + from[len(source.path):]} {
			root := r.Rules.HeldRoot(path)
			if strings.Contains(path+"/", "/.git/") || r.Rules.ProjectTop(fspath.Parent(path)) == "" || root == "" && r.Rules.Access(path) != rules.Writable {
				return fs.ErrPermission
			} else if e.Type() == fs.ModeSymlink && (root == path || root == "" && r.Rules.LeadsThrough(path)) {
				return fs.ErrPermission
			}
			isHeld = isHeld || root != "" || r.Rules.HeldRoot(path+"/commands") != "" || strings.Contains(path, "/"+rules.ClaudeDir+"/")
		}
		if info, err := e.Info(); isHeld && (err != nil || info.Size() > MaxDraft || e.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0) {
			return fs.ErrInvalid
		} else if can = can || isHeld; e.IsDir() && rules.IsDependencyFolder(e.Name()) {
			return fs.SkipDir // which moves as it is
		}
		return nil
	})
	return can && err == nil
}

// step makes one call on init's own word. An answer that leaves it to the kernel is a refusal.
func (r *request) step(call func(*request) answer) error {
	for tries := 0; ; tries++ {
		own := request{worker: r.worker, notification: r.notification}
		a := call(&own)
		own.release()
		switch r.refusal = own.refusal; {
		case own.again != 0 && tries < 100:
			time.Sleep(time.Millisecond)
		case own.again != 0:
			return own.again
		case a == pass:
			return unix.EACCES
		case a.errno != 0:
			return a.errno
		default:
			return nil
		}
	}
}

// locateSource fails if a link has since been put on the way. That could lead to what init may read and the command may not.
func (r *request) locateSource(from name) (_ Entry, _ unix.Stat_t, err error) {
	e, _, ok := r.locate(from, pass)
	if !ok || e.path != from.text || r.Rules.Access(e.path) == rules.Hidden {
		return e, unix.Stat_t{}, unix.EACCES
	}
	st, err := e.Stat()
	return e, st, err
}

func (r *request) carry(from, to string) error {
	source, dest := name{text: from}, name{text: to}
	var st unix.Stat_t
	var entries []fspath.Entry
	err := r.step(func(r *request) answer {
		e, found, err := r.locateSource(source)
		if st = found; err != nil {
			return result(err)
		} else if KindOf(st) != fspath.Dir {
			return r.copyFile(e, st, dest)
		}
		dir, err := r.keep(e.OpenDir())
		if err == nil {
			entries, err = fspath.List(HandleOf(dir))
		}
		if err != nil {
			return result(err)
		}
		return r.mkdir(dest, st.Mode&0o777)
	})
	if err == nil && KindOf(st) != fspath.Dir {
		return r.step(func(r *request) answer { return r.unlink(source, 0) })
	}
	for i := 0; err == nil && i < len(entries); i++ {
		from, to := from+"/"+entries[i].Name, to+"/"+entries[i].Name
		if r.step(func(r *request) answer { return r.rename(name{text: from}, name{text: to}, 0) }) != nil {
			err = r.carry(from, to)
		}
	}
	if err != nil {
		return err
	}
	return r.step(func(r *request) answer { return r.unlink(source, unix.AT_REMOVEDIR) })
}

// copyFile copies a regular file or a link, in place of any that is there.
func (r *request) copyFile(source Entry, st unix.Stat_t, to name) answer {
	c := Change{Op: OpPut, Mode: st.Mode & 0o777}
	var data []byte
	var err error
	if KindOf(st) == fspath.Link {
		c.Op = OpSymlink
		c.Target, err = r.readLink(source.dir, source.name)
	} else {
		data, err = source.content()
		c.Content = func() ([]byte, error) { return data, nil }
	}
	dest, miss, ok := r.locate(to, pass)
	if err != nil {
		return result(err)
	} else if !ok {
		return miss
	}
	if dest.Exists() && (c.Op == OpSymlink || r.Rules.HeldRoot(dest.path) == "") {
		if a := r.unlink(to, 0); a != result(nil) {
			return a
		}
	}
	if a, held := r.holdAt(dest, c); held {
		return a
	}
	return r.makeEntry(dest, KindOf(st), func(e Entry) error {
		if c.Op == OpSymlink {
			return r.makeSymlink(c.Target, e)
		}
		fd, err := unix.Openat(e.dir, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		f := os.NewFile(uintptr(fd), e.path)
		_, err = f.Write(data)
		return errors.Join(err, f.Chmod(os.FileMode(c.Mode)), f.Close())
	})
}
