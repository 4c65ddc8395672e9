package gate

import (
	"errors"
	"hash/crc32"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// A name is judged by its directory's path, and made a moment later. Most moves
// of that directory leave the verdict true. One to where other rules hold, as
// out of "vendor", does not, and it may come from another sandbox's gate.
//
// So each side raises a flag, and then looks for the other's. A call claims its
// directory, and starts again if that lies in a frozen one. Such a move freezes
// its source's directory, and waits for the claims on each directory that it checks.
// Calls elsewhere never wait.
//
// A flag is a read lock on the byte of [Config.Shared] that stands for a
// directory. Those never block, and the kernel drops them if init is killed.
type claims struct {
	// fd is this worker's own open file, since locks on the same one are not told apart.
	fd     int
	opened bool
	raised bool
}

// The ranges of bytes, which are each this long. The first two bytes serve package vetted as well.
const (
	flagRange = 1 << 61
	claimed   = 0 * flagRange
	frozenAt  = 1 * flagRange
	markedAt  = 2 * flagRange
	namedAt   = 3 * flagRange
)

func offsetOf(id nofollow.FileID) int64 {
	const mix = 0x9e3779b97f4a7c15 // two directories that share a byte only wait needlessly
	return int64((id.Ino + id.Dev*mix) % flagRange)
}

func (c *claims) raise(offset int64) error {
	c.raised = true
	return unix.FcntlFlock(uintptr(c.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1})
}

// others reports whether another worker, of any gate, has a flag in the range.
func (c *claims) others(start, length int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: length}
	return unix.FcntlFlock(uintptr(c.fd), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}

func (c *claims) release() {
	if c.raised {
		_ = unix.FcntlFlock(uintptr(c.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // removing all cannot fail
		c.raised = false
	}
}

// reopenShared returns an open file of its own for [Config.Shared].
func reopenShared(shared int) (int, error) {
	return unix.Open(HandleOf(shared), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// NewMarker returns a function that raises a flag on a directory, and reports whether another sandbox
// has one there too, and a function that lowers them all. shared is [Config.Shared].
func NewMarker(shared int) (mark func(dir nofollow.FileID) bool, unmark func()) {
	open := sync.OnceValues(func() (int, error) { return reopenShared(shared) })
	mark = func(dir nofollow.FileID) bool {
		fd, err := open()
		flags := claims{fd: fd}
		return err != nil || flags.raise(markedAt+offsetOf(dir)) != nil || flags.others(markedAt+offsetOf(dir), 1)
	}
	return mark, func() {
		if fd, err := open(); err == nil {
			(&claims{fd: fd, raised: true}).release()
		}
	}
}

var errInTheWay = errors.New("another call is in the way")

// claim keeps dir under its present rules until the request ends. Its path is to be read after this.
func (r *request) claim(dir int, id nofollow.FileID) (err error) {
	c := &r.claims
	if !c.opened {
		if c.fd, err = reopenShared(r.Shared); err != nil {
			return err
		}
		c.opened = true
	}
	if err := c.raise(claimed + offsetOf(id)); err != nil {
		return err
	}
	if c.others(frozenAt, flagRange) && c.inFrozen(dir, id) {
		r.again = unix.EBUSY
		return errInTheWay
	}
	return nil
}

func (c *claims) inFrozen(dir int, id nofollow.FileID) bool {
	if c.others(frozenAt+offsetOf(id), 1) {
		return true
	}
	parent, err := unix.Openat(dir, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(parent)
	above, err := nofollow.IDOfFD(parent)
	return err != nil || above != id && c.inFrozen(parent, above)
}

// reserve keeps other calls from putting a directory or a link at e, so that a file there
// stays a file. That spares the rename of one a freeze, which would hold up its whole directory.
func (r *request) reserve(e Entry) error {
	offset := namedAt + (offsetOf(e.id)+int64(crc32.ChecksumIEEE([]byte(strings.TrimRight(e.name, "/")))))%flagRange
	if err := r.claims.raise(offset); err != nil || !r.claims.others(offset, 1) {
		return err
	}
	r.again = unix.EBUSY
	return errInTheWay
}

// freeze keeps other calls from making or removing names in a claimed directory, at any depth.
func (r *request) freeze(id nofollow.FileID) error {
	if err := r.claims.raise(frozenAt + offsetOf(id)); err != nil {
		return err
	}
	return r.settle(id)
}

// settle waits for the calls that claimed a directory before it was frozen.
func (r *request) settle(id nofollow.FileID) error {
	for range 20 {
		if !r.claims.others(claimed+offsetOf(id), 1) {
			return nil
		}
		time.Sleep(100 * time.Microsecond)
	}
	r.again = unix.EXDEV // on which mv copies
	return errInTheWay
}
