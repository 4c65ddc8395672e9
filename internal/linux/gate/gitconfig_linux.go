package gate

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
)

// Git edits its configuration by writing config.lock and renaming it. The
// command never holds that file, for it would stay writable after the rename.
// It writes to a draft in memory, and init copies the bytes that it has checked.
type draft struct {
	// lock is the real file's name, with a descriptor of its own for the directory.
	lock         entry
	real, memory *os.File
}

type draftKey struct {
	dir  fileID
	name string
}

// drafts are the edits under way. A request takes one out while it works on it.
type drafts struct {
	mu   sync.Mutex
	open map[draftKey]*draft
	// probed is the last configuration whose mode a thread was not allowed to change.
	probed probe
}

type probe struct {
	tid uint32
	dir fileID
}

const maxConfig = 4 << 20

func (d *drafts) put(edit *draft) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open == nil {
		d.open = map[draftKey]*draft{}
	}
	d.open[draftKey{edit.lock.id, edit.lock.name}] = edit
}

func (d *drafts) has(lock entry) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open[draftKey{lock.id, lock.name}] != nil
}

// take returns nil if lock is not the name of a draft.
func (d *drafts) take(lock entry) *draft {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := draftKey{lock.id, lock.name}
	defer delete(d.open, key)
	return d.open[key]
}

func (d *drafts) swapProbe(p probe) (last probe) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, d.probed = d.probed, p
	return last
}

// discardAll removes the locks of git processes that were killed.
func (d *drafts) discardAll() {
	d.mu.Lock()
	open := d.open
	d.open = nil
	d.mu.Unlock()
	for _, edit := range open {
		_ = edit.discard() // git will name it if it stays
	}
}

// listedConfig returns the one of GitConfigs whose lock is at path.
func (g *Gate) listedConfig(path string) (string, bool) {
	config, ok := strings.CutSuffix(path, ".lock")
	return config, ok && slices.Contains(g.GitConfigs, config)
}

// locksConfig reports whether e is the lock of a protected configuration that takes harmless edits.
func (r *request) locksConfig(e entry) bool {
	config, listed := r.listedConfig(e.path)
	if !listed && (filepath.Base(e.path) != "config.lock" || r.mayWrite(e, fspath.File)) {
		return false
	}
	return r.Rules.Access(e.path) == rules.Writable && r.Rules.OnlyProtected(config)
}

func (r *request) lockConfig(e entry, flags int, mode uint32) answer {
	if flags&unix.O_EXCL == 0 {
		return r.refuse(e.path)
	}
	// The real lock keeps out git processes outside the sandbox too.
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
	named, err1 := d.lock.stat()
	ours, err2 := idOfFD(int(d.real.Fd()))
	return err1 == nil && err2 == nil && idOf(named) == ours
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

// commit puts the draft in place of config, which lies beside its lock, if the change is harmless.
func (r *request) commit(edit *draft, config entry) error {
	data, err := io.ReadAll(io.NewSectionReader(edit.memory, 0, maxConfig+1))
	if err != nil || !edit.holdsLock() {
		return errors.Join(err, unix.ENOENT)
	}
	before, err1 := git.ReadConfig(config.handle())
	// "git init" concludes from a refused chmod that the file system has no modes.
	if r.drafts.swapProbe(probe{}) == (probe{r.tid, config.id}) && before.Get("core.filemode") != "false" {
		data = bytes.Replace(data, []byte("filemode = false"), []byte("filemode = true"), 1)
	}
	after, err2 := git.ParseConfig(data)
	if err1 != nil || err2 != nil || len(data) > maxConfig {
		r.refusal = &Refusal{Path: config.path, Why: "the file is not one that sbx can check"}
		return unix.EACCES
	}
	checkout := filepath.Dir(filepath.Dir(config.path))
	if key := git.RiskyChange(before, after, func(remote string) bool { return r.SafeRemote(checkout, remote) }); key != "" {
		r.refusal = &Refusal{Path: config.path, Why: "the change to " + key + " is not one that sbx knows to be harmless"}
		return unix.EACCES
	}
	if _, err := edit.real.WriteAt(data, 0); err != nil {
		return err
	}
	rename := func() error { return unix.Renameat(config.dir, edit.lock.name, config.dir, config.name) }
	if r.Mounts != nil && slices.Contains(r.GitConfigs, config.path) {
		return r.Mounts.Lift(config.path, rename)
	}
	return rename()
}

// renameDraft serves a rename of a lock onto its configuration, and reports whether it was one.
func (r *request) renameDraft(lock, config entry) (answer, bool) {
	if lock.id != config.id || lock.name != config.name+".lock" {
		return pass, false
	}
	edit := r.drafts.take(lock)
	if edit == nil {
		return pass, false
	}
	if err := r.commit(edit, config); err != nil {
		r.drafts.put(edit)
		return result(err), true
	}
	return result(edit.discard()), true
}
