package gate

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// pnpm, bun and uv fill a project with hard links to their stores, and "git clone" links to another repository's
// objects. A write to such a file would change it under its other names too. So unless the command could
// write all of those, the name that it has used is first given a copy of its own.

// hardLinks is what has been learnt of them since the latest command began.
type hardLinks struct {
	// inside has the nofollow.FileID of each file whose names are all writable.
	inside sync.Map
	census atomic.Pointer[census]
}

const sharedFile = "it is a hard link to a file that the command may not change"

// hasOneName reports whether f can be reached by no other path than its own. Its Nlink is from before that was read.
func (f file) hasOneName() bool {
	return f.Nlink == 0 || f.Nlink == 1 && !strings.HasSuffix(f.path, unlinked)
}

// linking comes before the command gives a writable file another name, which spares a census.
func (r *request) linking(f file) {
	if f.hasOneName() {
		r.links.Load().inside.Store(nofollow.IDOf(f.Stat_t), true)
	}
}

// unshared runs a call that changes a writable file in place. f.fd may by then hold a copy that has taken its name.
func (r *request) unshared(f file, call func() answer) answer {
	if !f.is(unix.S_IFREG) || f.hasOneName() || r.Rules.Layered(f.path) || r.isOpen(f.path) {
		return call()
	} else if r.topOf(f.path) == f.path { // the user has allowed this very file
		return call()
	}
	inside, err := r.hasNoNameOutside(f)
	if err == nil && !inside && !r.isOutput(f) {
		err = r.replaceWithCopy(f)
	}
	if err != nil {
		return r.refuseFor(f.path, sharedFile)
	}
	return call()
}

// hasNoNameOutside reports whether all of f's names are writable. Making, moving or removing one sets the file's
// time of change, so a count is true if that is from before the census.
func (r *request) hasNoNameOutside(f file) (bool, error) {
	links, id, top := r.links.Load(), nofollow.IDOf(f.Stat_t), r.topOf(f.path)
	if _, known := links.inside.Load(id); known {
		return true, nil
	}
	for range 4 {
		c := links.census.Load()
		if err := unix.Fstat(f.fd, &f.Stat_t); err != nil {
			return false, err
		}
		if changed := time.Unix(f.Ctim.Unix()); c == nil || c.top != top || !fspath.SurelyBefore(changed, c.began) {
			time.Sleep(fspath.ClockLag(changed) - max(time.Since(changed), 0))
			links.census.Store(r.takeCensus(top))
			continue
		}
		inside := c.count(nofollow.IDOf(f.Stat_t)) >= int(f.Nlink)
		if inside {
			links.inside.Store(id, true)
		}
		return inside, nil
	}
	return false, unix.EBUSY
}

// replaceWithCopy puts a copy in place of f, both at its path and on its descriptor.
func (r *request) replaceWithCopy(f file) error {
	if strings.HasSuffix(f.path, unlinked) || int(f.Uid) != os.Geteuid() {
		return unix.EACCES
	}
	e, err := r.entry(route{from: r.root, text: f.path})
	if err != nil {
		return err
	}
	temp := e
	temp.name = ".sbx-copy-" + strconv.FormatUint(rand.Uint64(), 36)
	if err := errors.Join(r.reserve(e), r.reserve(temp)); err != nil {
		return err
	} else if e.path != f.path || e.ID() != nofollow.IDOf(f.Stat_t) { // another call has just made the copy, or a move
		r.again = unix.EBUSY
		return errInTheWay
	}
	copied, err := r.keep(copyTo(f, temp))
	if err == nil {
		err = unix.Renameat(temp.dir, temp.name, e.dir, e.name)
	}
	if err != nil {
		_ = unix.Unlinkat(temp.dir, temp.name, 0) // if it was made
		return err
	}
	return unix.Dup3(copied, f.fd, unix.O_CLOEXEC)
}

// copyTo returns the copy open for reading only, since a program cannot be run while it is open for writing.
func copyTo(f file, to Entry) (int, error) {
	source, err := os.Open(f.exactly())
	if err != nil {
		return 0, err
	}
	defer source.Close()
	fd, err := unix.Openat(to.dir, to.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	dest := os.NewFile(uintptr(fd), to.name)
	defer dest.Close()
	_, err = io.Copy(dest, source)
	if err = errors.Join(err, unix.Fchmod(fd, f.Mode&0o777), unix.UtimesNano(HandleOf(fd), []unix.Timespec{f.Atim, f.Mtim})); err != nil {
		return 0, err
	}
	return unix.Open(HandleOf(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}
