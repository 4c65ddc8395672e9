package gate

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/gitdir"
)

// Git edits its configuration by writing config.lock and renaming it. The
// command never holds that file, for it would stay writable after the rename.
// It writes to one in memory, and init copies the bytes that it has checked.
type configLock struct {
	config      string
	dir         int
	real, draft *os.File
}

const maxConfig = 4 << 20

func (g *Gate) configOfLock(path string) (string, bool) {
	config, ok := strings.CutSuffix(path, ".lock")
	return config, ok && (slices.Contains(g.GitConfigs, config) || strings.HasSuffix(config, "/.git/config") && g.armsGit(config))
}

func (r *request) lockConfig(e entry, config string, flags int, mode uint32) answer {
	if flags&unix.O_EXCL == 0 {
		return r.refuseName(e.path)
	}
	if err := r.takeUmask(); err != nil {
		return result(err)
	}
	// The real lock keeps out git processes outside the sandbox too.
	fd, err := unix.Openat(e.dir, e.name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	if err != nil {
		return result(err)
	}
	_ = r.unlockConfig(e.path) // an earlier one may have been removed from outside
	draft, err1 := unix.MemfdCreate("config.lock", unix.MFD_CLOEXEC)
	dir, err2 := unix.FcntlInt(uintptr(e.dir), unix.F_DUPFD_CLOEXEC, 0)
	r.locks[e.path] = &configLock{config: config, dir: dir, real: os.NewFile(uintptr(fd), e.path), draft: os.NewFile(uintptr(draft), e.path)}
	if err := errors.Join(err1, err2); err != nil {
		return result(errors.Join(err, r.unlockConfig(e.path)))
	}
	fd, err = unix.FcntlInt(uintptr(draft), unix.F_DUPFD_CLOEXEC, 0)
	return descriptor(fd, err, flags)
}

// held reports whether the lock file is still the one that init made.
func (l *configLock) held() bool {
	var ours unix.Stat_t
	named, err := entry{dir: l.dir, name: filepath.Base(l.config) + ".lock"}.stat()
	return err == nil && unix.Fstat(int(l.real.Fd()), &ours) == nil && idOf(named) == idOf(ours)
}

func (g *Gate) unlockConfig(path string) (err error) {
	lock := g.locks[path]
	if lock == nil {
		return nil
	}
	if lock.held() {
		err = unix.Unlinkat(lock.dir, filepath.Base(path), 0)
	}
	delete(g.locks, path)
	unix.Close(lock.dir)
	lock.real.Close()
	lock.draft.Close()
	return err
}

// Close removes the locks of git processes that were killed. Call it once the command has ended.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for path := range g.locks {
		_ = g.unlockConfig(path) // git will name it if it stays
	}
}

func (r *request) commitConfig(path string) error {
	lock := r.locks[path]
	data, err := io.ReadAll(io.NewSectionReader(lock.draft, 0, maxConfig+1))
	if err != nil || !lock.held() {
		return errors.Join(err, unix.ENOENT)
	}
	// "git init" concludes from a refused chmod that the file system has no modes.
	if r.probed.tid == r.tid && r.probed.path == lock.config {
		if before, _ := gitdir.ReadConfig(lock.config); before.Get("core.filemode") != "false" {
			data = bytes.Replace(data, []byte("filemode = false"), []byte("filemode = true"), 1)
		}
	}
	if why := r.objection(lock.config, data); why != "" {
		r.report(Refusal{Path: lock.config, Why: why})
		return unix.EACCES
	}
	if _, err := lock.real.WriteAt(data, 0); err != nil {
		return err
	}
	rename := func() error {
		return unix.Renameat(lock.dir, filepath.Base(path), lock.dir, filepath.Base(lock.config))
	}
	if r.Mounts != nil && slices.Contains(r.GitConfigs, lock.config) {
		err = r.Mounts.Lift(lock.config, rename)
	} else {
		err = rename()
	}
	return errors.Join(err, r.unlockConfig(path))
}

// objection says why data may not replace the configuration at path, or returns "".
func (g *Gate) objection(path string, data []byte) string {
	before, err1 := gitdir.ReadConfig(path)
	after, err2 := gitdir.ParseConfig(data)
	if err1 != nil || err2 != nil || len(data) > maxConfig {
		return "the file is not one that sbx can check"
	}
	checkout := filepath.Dir(filepath.Dir(path))
	if key := gitdir.RiskyChange(before, after, func(remote string) bool { return g.SafeRemote(checkout, remote) }); key != "" {
		return "the change to " + key + " is not one that sbx knows to be harmless"
	}
	return ""
}
