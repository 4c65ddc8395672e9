package gate

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// A program may edit a closed file by writing NAME.lock and renaming that, as git
// does. The command never holds the lock file, for it would stay writable after the
// rename. It writes to a draft in memory, and init copies the bytes that the Judge passes.
type draft struct {
	// lock is the real file's name, with a descriptor of its own for the directory.
	lock         Entry
	real, memory *os.File
}

type draftKey struct {
	dir  nofollow.FileID
	name string
}

// drafts are the edits under way. A request takes one out while it works on it.
type drafts struct {
	mu   sync.Mutex
	open map[draftKey]*draft
}

// MaxDraft bounds what a command can make init read. A Judge is given one byte more, if there is one.
const MaxDraft = 4 << 20

func (d *drafts) put(edit *draft) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open == nil {
		d.open = map[draftKey]*draft{}
	}
	d.open[draftKey{edit.lock.id, edit.lock.name}] = edit
}

func (d *drafts) has(lock Entry) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open[draftKey{lock.id, lock.name}] != nil
}

// take returns nil if lock is not the name of a draft.
func (d *drafts) take(lock Entry) *draft {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := draftKey{lock.id, lock.name}
	defer delete(d.open, key)
	return d.open[key]
}

// discardAll removes the locks of programs that were killed.
func (d *drafts) discardAll() {
	d.mu.Lock()
	open := d.open
	d.open = nil
	d.mu.Unlock()
	for _, edit := range open {
		_ = edit.discard() // the next program will name it if it stays
	}
}

func (r *request) beginDraft(e Entry, flags int, mode uint32) answer {
	if flags&unix.O_EXCL == 0 {
		return r.refuse(e.path)
	}
	// The real lock keeps out programs outside the sandbox too.
	fd, err := unix.Openat(e.dir, e.name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	if err != nil {
		return result(err)
	}
	if earlier := r.drafts.take(e); earlier != nil { // its lock was removed from outside
		_ = earlier.discard()
	}
	memory, err1 := unix.MemfdCreate(e.name, unix.MFD_CLOEXEC)
	dir, err2 := unix.FcntlInt(uintptr(e.dir), unix.F_DUPFD_CLOEXEC, 0)
	edit := &draft{lock: e, real: os.NewFile(uintptr(fd), e.path), memory: os.NewFile(uintptr(memory), e.path)}
	a := result(errors.Join(err1, err2))
	if a.errno == 0 {
		a = r.listener.hand(r.id, memory, flags)
	}
	if edit.lock.dir = dir; a.errno == 0 {
		r.drafts.put(edit)
	} else {
		_ = unix.Unlinkat(e.dir, e.name, 0) // it was made a moment ago
		edit.close()
	}
	return a
}

// holdsLock reports whether the lock file is still the one that init made.
func (d *draft) holdsLock() bool {
	named, err1 := d.lock.Stat()
	ours, err2 := nofollow.IDOfFD(int(d.real.Fd()))
	return err1 == nil && err2 == nil && nofollow.IDOf(named) == ours
}

func (d *draft) discard() (err error) {
	if d.holdsLock() {
		err = unix.Unlinkat(d.lock.dir, d.lock.name, 0)
	}
	d.close()
	return err
}

func (d *draft) close() {
	unix.Close(d.lock.dir)
	d.real.Close()
	d.memory.Close()
}

// commit puts the draft in place of target, which lies beside its lock, if the Judge passes it.
func (r *request) commit(edit *draft, target Entry) error {
	data, err := io.ReadAll(io.NewSectionReader(edit.memory, 0, MaxDraft+1))
	if err != nil || !edit.holdsLock() {
		return errors.Join(err, unix.ENOENT)
	}
	data, mounted, why := r.Judge.Review(r.tid, target, data)
	if why != "" {
		r.refusal = &Refusal{Path: target.path, Why: why}
		return unix.EACCES
	}
	if _, err := edit.real.WriteAt(data, 0); err != nil {
		return err
	}
	rename := func() error { return unix.Renameat(target.dir, edit.lock.name, target.dir, target.name) }
	if r.Mounts != nil && mounted {
		return r.Mounts.Lift(target.path, rename)
	}
	return rename()
}

// renameDraft serves a rename of a lock onto its file, and reports whether it was one.
func (r *request) renameDraft(lock, target Entry) (answer, bool) {
	if lock.id != target.id || lock.name != target.name+".lock" {
		return pass, false
	}
	edit := r.drafts.take(lock)
	if edit == nil {
		return pass, false
	}
	if err := r.commitOrHold(edit, target); err != nil {
		r.drafts.put(edit)
		return result(err), true
	}
	return result(edit.discard()), true
}
