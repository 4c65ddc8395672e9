package gate

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A Holder takes some changes that the rules forbid, and makes them to private copies that it mounts over the real files.
type Holder interface {
	// IsActive reports whether it has any copy.
	IsActive() bool
	// Concerns reports whether it is to be offered a change at path although the rules allow that.
	Concerns(path string) bool
	// Serves reports whether a thread's program is one whose changes it takes.
	Serves(thread int) bool
	// Hold makes a change, and returns the descriptor if that is an open. The error may be [ErrNotHeld].
	Hold(Change) (fd int, err error)
	// Uncovered runs call while no copy can be mounted on e. If one is, the error is [ErrNotHeld].
	Uncovered(e Entry, call func() error) error
	// Moving takes the copies off what is about to be renamed, so that the real files are judged. done puts them back.
	Moving(from, to string) (done func(moved bool))
	// LetsMove is asked before a checkout moves with its protected names, and reports whether that rolls none of them back.
	LetsMove(from, to string) bool
	// Removing is told of each name that is about to be removed.
	Removing(path string)
	// Starting is told of each thread that opens /dev/null for writing, as git does before anything else.
	Starting(thread int)
	// IsCopy reports whether a directory is one that hides a real one.
	IsCopy(nofollow.FileID) bool
}

// ErrNotHeld leaves a call to the rules.
var ErrNotHeld = errors.New("the change is not one to hold")

// An Op is what a Change does.
type Op uint8

// The operations. OpPut gives a file its whole content, as a rename from elsewhere does.
const (
	OpOpen Op = iota
	OpMkdir
	OpSymlink
	OpUnlink
	OpRmdir
	OpRename
	OpChmod
	OpPut
)

// A Change is a call, with its paths resolved. The thread that serves it has the caller's umask.
type Change struct {
	Op   Op
	Path string
	// From is the source of a rename, and Target what a link is to hold.
	From, Target string
	Flags        int
	Mode         uint32
	Content      func() ([]byte, error)
	Thread       int
	// Allowed reports whether the gate would make the change to the real file.
	Allowed func() bool
}

// openNull leaves the call to the kernel.
func (r *request) openNull() answer {
	if r.Holder != nil {
		r.Holder.Starting(int(r.tid))
	}
	return pass
}

func (r *request) mayHold(path string) bool {
	return r.Holder != nil && (r.Holder.Concerns(path) || r.Rules.Access(path) != rules.Writable)
}

// hold offers a change to the Holder, and reports whether that has taken it.
func (r *request) hold(c Change) (_ answer, taken bool) {
	if !r.mayHold(c.Path) || r.takeUmask() != nil || c.Op == OpOpen && r.outOfDescriptors() {
		return pass, false
	}
	c.Thread, c.Mode = int(r.tid), c.Mode&0o777
	if c.Op == OpOpen {
		c.Mode &^= uint32(r.umask)
	}
	fd, err := r.Holder.Hold(c)
	if errors.Is(err, ErrNotHeld) {
		return pass, false
	}
	if r.refusal = nil; err != nil || c.Op != OpOpen {
		return result(err), true
	}
	defer unix.Close(fd)
	return r.listener.hand(r.id, fd, c.Flags), true
}

// holdAt is hold for a name. One with a trailing slash is left to the rules, unless it is to be a directory's.
func (r *request) holdAt(e Entry, c Change) (answer, bool) {
	if r.Holder != nil && (c.Op == OpUnlink || c.Op == OpRmdir) {
		r.Holder.Removing(e.path)
	}
	if c.Path = e.path; strings.HasSuffix(e.name, "/") && c.Op != OpMkdir && c.Op != OpRmdir {
		return pass, false
	}
	c.Allowed = func() bool {
		if c.Op == OpUnlink || c.Op == OpRmdir {
			return r.Rules.Removable(e.path)
		}
		return r.mayWrite(e, fspath.File)
	}
	return r.hold(c)
}

// holdIn is hold for a file that exists.
func (r *request) holdIn(f file, c Change) (answer, bool) {
	if c.Path, c.Allowed = f.path, func() bool { return r.mayWriteFile(f) }; f.path == "" {
		return pass, false
	}
	return r.hold(c)
}

// holdRename serves a rename within a copy, or of an ordinary file into one.
func (r *request) holdRename(source, dest Entry, flags uint) (answer, bool) {
	if !r.mayHold(dest.path) && !r.mayHold(source.path) || flags&^unix.RENAME_NOREPLACE != 0 {
		return pass, false
	}
	if a, ok := r.holdAt(dest, Change{Op: OpRename, From: source.path, Flags: int(flags)}); ok {
		return a, true
	}
	st, err := source.Stat()
	if err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || flags != 0 && dest.Exists() || !r.mayWrite(source, fspath.File) || r.Judge.Drafts(source) {
		return pass, false
	}
	a, ok := r.holdAt(dest, Change{Op: OpPut, Mode: st.Mode, Content: source.content})
	if !ok || a.errno != 0 {
		return a, ok
	}
	return r.remove(source, func() answer { return result(unix.Unlinkat(source.dir, source.name, 0)) }), true
}

// content reads a regular file of at most MaxDraft bytes.
func (e Entry) content() ([]byte, error) {
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), e.path)
	defer f.Close()
	return readDraft(f)
}

func readDraft(f *os.File) ([]byte, error) {
	data, err := io.ReadAll(io.NewSectionReader(f, 0, MaxDraft+1))
	if len(data) > MaxDraft {
		return nil, unix.EXDEV // on which mv copies
	}
	return data, err
}

// commitOrHold is commit, but a draft that the Judge does not pass, or that was made from a copy, goes to the Holder.
func (r *request) commitOrHold(edit *draft, target Entry) error {
	if r.Holder == nil {
		return r.commit(edit, target)
	}
	// The Judge compares the draft with the file that it sees, which must be the real one.
	err := r.Holder.Uncovered(target, func() error { return r.commit(edit, target) })
	if r.refusal == nil && !errors.Is(err, ErrNotHeld) {
		return err
	}
	st, _ := edit.lock.Stat() // the Holder keeps the mode of a file that exists
	a, ok := r.holdAt(target, Change{Op: OpPut, Mode: st.Mode | 0o600, Content: func() ([]byte, error) { return readDraft(edit.memory) }})
	switch {
	case ok && a.errno == 0:
		return nil
	case ok:
		return a.errno
	case r.refusal == nil:
		r.refuse(target.path)
	}
	return unix.EACCES
}
