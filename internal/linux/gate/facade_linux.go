package gate

import (
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// A Facade covers a working directory, and shows the commands other names than that has. Each entry in it is a mount of
// its own. So a path is resolved as the caller sees it, and the call is then made on the same file of the real directory.
type Facade interface {
	// Overrides reports whether what is shown at path, or that nothing is, has nothing to do with the real directory.
	Overrides(path string) bool
	// StandsFor returns the device and inode of a real file or directory, given those of the one that is shown for it.
	StandsFor(dev, ino uint64) (uint64, uint64)
	// Follow is told of a name that may have changed, and Mend of a path at which it may show what is no longer there.
	Follow(path string)
	Mend(path string)
}

// realTop returns a descriptor of the real working directory if path is behind the facade, or else -1.
func realTop(path string) int { fd, _ := nofollow.At(-1, path); return fd }

// behind returns the real file for fd, whose path is behind the facade. That is fd itself if it has no other, as a held copy.
func (r *request) behind(fd int, path string) (int, error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Nlink == 0 {
		return fd, err
	}
	if real, ok := r.realFor(st, path); ok {
		return real, nil
	}
	// It may have been moved from outside, and must not be judged by its old path.
	r.Holder.Facade().Mend(path)
	if now, _ := r.pathOf(fd); now != path {
		r.again = unix.ENOENT
		return fd, errInTheWay
	} else if real, ok := r.realFor(st, path); ok { // the facade was in the middle of showing it
		return real, nil
	}
	return fd, nil
}

// realFor opens what is really at path, and reports whether that is what the shown file stands for.
func (r *request) realFor(shown unix.Stat_t, path string) (int, bool) {
	real, err := r.openReal(path)
	if err != nil {
		return -1, false
	}
	shown.Dev, shown.Ino = r.Holder.Facade().StandsFor(shown.Dev, shown.Ino)
	id, _ := IDOfFD(real) // it is open
	return real, id == IDOf(shown)
}

// openReal goes in steps, since a path may be longer than one call takes.
func (r *request) openReal(path string) (_ int, err error) {
	dir, rest := nofollow.At(r.root, path)
	for len(rest) >= unix.PathMax {
		end := strings.LastIndexByte(rest[:unix.PathMax], '/')
		if dir, err = r.keep(nofollow.OpenPath(dir, rest[:end], unix.O_PATH)); err != nil {
			return -1, err
		}
		rest = rest[end+1:]
	}
	return r.keep(nofollow.OpenPath(dir, rest, unix.O_PATH|unix.O_NOFOLLOW))
}

// realEntry returns e, whose directory has been claimed, with the real directory in place of a facade's.
func (r *request) realEntry(e Entry) (_ Entry, err error) {
	dir := fspath.Parent(e.path)
	top := realTop(dir)
	if top < 0 {
		return e, nil
	} else if e.overridden = r.Holder.Facade().Overrides(e.path); e.overridden {
		return e, nil
	} else if e.dir, err = r.behind(e.dir, dir); err != nil {
		return e, err
	}
	var st unix.Stat_t
	if unix.Fstat(e.dir, &st) != nil || st.Nlink == 0 {
		return e, unix.ENOENT // as the kernel would say, were it not in another mount by now
	}
	e.id = IDOf(st)
	if err := r.claim(e.dir, e.id); err != nil {
		return e, err
	}
	// On the way up, ".." leads to the facade, and so misses the real top.
	id, _ := IDOfFD(top) // likewise
	if now, _ := r.pathOf(e.dir); now != dir || r.claims.others(frozenAt+id.offset(), 1) {
		r.again = unix.EBUSY
		return e, errInTheWay
	}
	return e, nil
}

// realFile does the same for a file.
func (r *request) realFile(f *file) (err error) {
	if realTop(f.path) < 0 {
		return nil
	} else if f.fd, err = r.behind(f.fd, f.path); err != nil {
		return err
	}
	return unix.Fstat(f.fd, &f.Stat_t)
}

// changeName runs a call that may make or remove e, and has the facade show the result before the caller is answered.
func (r *request) changeName(e Entry, call func() answer) answer {
	if e.overridden {
		return result(unix.EXDEV) // on which mv copies, and so comes to the Holder
	}
	defer r.changed(e)
	return call()
}

func (r *request) changed(e Entry) {
	if realTop(e.path) >= 0 {
		r.Holder.Facade().Follow(e.path)
	}
}
