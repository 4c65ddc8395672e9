package overlay

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
)

// A mount is one overlay. From the top down it has the workspace's directory, the veil, and the host's directory.
// If it has a follower it is a linked layer instead, whose root is the workspace's directory.
type mount struct {
	path string
	kind layer.Kind
	// root is the overlay's, and lower and upper identify the host's directory and the workspace's.
	root         int
	lower, upper nofollow.FileID
	// work is the kernel's work directory, and veil has a node for each of veils. Both are this mount's own.
	work, veil int
	// scratch are their paths.
	scratch []string
	veils   map[string]*veil
	// needed counts the clients that have a mount of their own on each path.
	needed map[string]int
	// files is the workspace's directory, and masked are the entries at its top in which some client has hidden something.
	files  string
	masked map[string]bool

	// follower is set for a linked layer, and parts too if the holder may mount. users counts the clients that have it.
	alias    string
	follower *links.Follower
	parts    *parts
	users    int
	// surveying is set while a survey of the whole runs, and surveyed is when the last began.
	surveying            bool
	surveyed, nextSurvey time.Time
}

// newMount mounts the layer whose files are in dir, and puts that on the shelf.
func (h *holder) newMount(dir int, w want) (_ *mount, err error) {
	m := &mount{path: w.Path, kind: w.Kind, lower: w.Lower, work: -1, veil: -1, veils: map[string]*veil{}, needed: map[string]int{}}
	m.files, m.masked = filepath.Join(h.dir, w.Name), map[string]bool{}
	if m.alias = filepath.Join(h.dir, layer.AliasPrefix+w.Name); h.shelf < 0 && w.Kind != layer.Temp {
		return nil, errIncapable
	}
	lower, err := nofollow.OpenPath(unix.AT_FDCWD, w.Path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(lower)
	if nofollow.IDAt(lower, "") != w.Lower {
		return nil, errors.New("the workspace's other sandboxes have another directory there")
	}
	upper, err := makeDirLike(dir, w.Name, w.Path)
	if err != nil {
		return nil, err
	}
	defer unix.Close(upper)
	m.upper = nofollow.IDAt(upper, "")
	if err = h.mountOverlay(m, dir, lower, upper); err == nil {
		m.unlink()
	} else if m.removeScratch(); w.Kind == layer.Temp {
		err = h.link(m)
	}
	return m, err
}

func (h *holder) mountOverlay(m *mount, dir, lower, upper int) (err error) {
	if h.shelf < 0 {
		return errIncapable
	}
	// No lower directory may lie in another. The state directory is likely to be on the same file system as the rest.
	name, veils := ".mount-"+rand.Text(), h.sockets
	if fspath.Within(h.socketsPath, m.path) {
		veils = h.shelf
	}
	m.scratch = []string{filepath.Join(h.dir, name), fdPath(veils) + "/" + name + ".veil"}
	var errs [2]error
	m.work, errs[0] = makeDirLike(dir, name, "")
	m.veil, errs[1] = makeDirLike(veils, name+".veil", "")
	if err := errors.Join(errs[0], errs[1], unix.Mkdirat(h.shelf, name, 0o700)); err != nil {
		return err
	}
	// The kernel would mount without attributes, and then fail to make a directory where one was removed.
	if err := unix.Setxattr(fdPath(m.work), "user.sbx", nil, 0); err != nil {
		return fmt.Errorf("the file system of sbx's cache has no extended attributes: %w", err)
	}
	// Across file systems a directory's inode number would otherwise change at each refresh, which "rm -r" takes for an attack.
	// Within one, xino would only keep a directory that the command made from showing what the host later has there.
	xino := "off"
	if m.lower.Dev != m.upper.Dev || m.lower.Dev != nofollow.IDAt(m.veil, "").Dev {
		xino = "on"
	}
	options := fmt.Sprintf("userxattr,index=off,metacopy=off,xino=%s,upperdir=%s,workdir=%s,lowerdir=%s:%s",
		xino, fdPath(upper), fdPath(m.work), fdPath(m.veil), fdPath(lower))
	if err := unix.Mount("sbx", fdPath(h.shelf)+"/"+name, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); errors.Is(err, unix.EINVAL) {
		return errors.New("it has a mount in it, or sbx's cache is on a file system that cannot hold an overlay")
	} else if err != nil {
		return fmt.Errorf("mounting an overlay: %w", err)
	}
	_ = unix.Fchmodat(m.work, "work", 0o700, 0) // the kernel closes it, which would stop the user's "rm -rf ~/.cache"
	m.root, err = unix.Openat(h.shelf, name, unix.O_PATH|unix.O_CLOEXEC, 0)
	return err
}

// withPair runs use on the workspace's directory and the host's, unless one of them has been replaced.
func (m *mount) withPair(use func(links.Pair) error) error {
	own, err1 := nofollow.OpenPath(unix.AT_FDCWD, m.files, unix.O_PATH|unix.O_DIRECTORY)
	defer unix.Close(own)
	host, err2 := nofollow.OpenPath(unix.AT_FDCWD, m.path, unix.O_PATH|unix.O_DIRECTORY)
	defer unix.Close(host)
	if err1 != nil || err2 != nil || nofollow.IDAt(own, "") != m.upper || nofollow.IDAt(host, "") != m.lower {
		return cmp.Or(err1, err2, error(unix.ESTALE))
	}
	return use(links.Pair{Own: own, Host: host, Alias: m.alias})
}

// makeDirLike opens a subdirectory. If it has to make it, that gets the mode of the directory at model, or else is private.
func makeDirLike(dir int, name, model string) (int, error) {
	var st unix.Stat_t
	if err := unix.Mkdirat(dir, name, 0o700); err == nil && unix.Lstat(model, &st) == nil {
		_ = unix.Fchmodat(dir, name, st.Mode&0o1777|0o700, 0) // it works as it is
	} else if err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return nofollow.OpenPath(dir, name, unix.O_PATH|unix.O_DIRECTORY)
}

func (m *mount) removeScratch() {
	for _, path := range m.scratch {
		_ = os.RemoveAll(path) // what stays is small
	}
	unix.Close(m.work)
	unix.Close(m.veil)
	m.scratch, m.work, m.veil = nil, -1, -1
}

// refresh has the overlay forget the names that are not in use. It would otherwise never
// look again at one that was missing, or notice that the host has replaced a file.
func (m *mount) refresh() { refreshAll(m) }

// refreshAll lets the overlays share the wait for all processors with which the kernel ends each one's refresh,
// and looks for covers meanwhile. Few surveys find any.
func refreshAll(mounts ...*mount) {
	var steps sync.WaitGroup
	defer steps.Wait()
	for _, m := range mounts {
		m.followVeils()
	}
	steps.Go(func() {
		for _, m := range mounts {
			if m.follower != nil {
				m.followLinks()
			} else if covers := m.survey(quickSurvey[m.kind]); len(covers) > 0 {
				m.reveal(covers)
				m.forgetNames()
			}
		}
	})
	for i, m := range mounts {
		if m.follower == nil && i < len(mounts)-1 {
			steps.Go(m.forgetNames)
		} else if m.follower == nil {
			m.forgetNames()
		}
	}
}

func (m *mount) forgetNames() {
	if fs, err := unix.Fspick(m.root, "", unix.FSPICK_EMPTY_PATH|unix.FSPICK_CLOEXEC); err == nil {
		_ = unix.FsconfigReconfigure(fs) // with nothing to change, nothing is refused
		unix.Close(fs)
	}
}

// walk calls step for each directory on the way from the top of the layer to path. It returns
// the last of them, which step has opened from the one before.
func (m *mount) walk(top int, path string, step func(dir int, name, path string) (int, error)) (dir int, err error) {
	if dir, err = unix.FcntlInt(uintptr(top), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return -1, err
	}
	at := m.path
	for name := range strings.SplitSeq(fspath.Parent(path)[len(m.path):], "/") {
		if name == "" {
			continue
		}
		at = fspath.Child(at, name)
		next, err := step(dir, name, at)
		if unix.Close(dir); err != nil {
			return -1, err
		}
		dir = next
	}
	return dir, nil
}

// reopen gives the user back the top of the layer, and each directory on the way to a needed path.
// A mode that a command has set outlasts it, and would keep every later one from starting.
func (m *mount) reopen() {
	open := func(dir int) {
		var st unix.Stat_t
		if unix.Fstat(dir, &st) == nil && st.Mode&0o700 != 0o700 {
			_ = unix.Chmod(fdPath(dir), st.Mode&0o7777|0o700) // no command can have closed another user's
		}
	}
	open(m.root)
	for path := range m.needed {
		last, err := m.walk(m.root, path, func(dir int, name, _ string) (int, error) {
			next, err := nofollow.OpenPath(dir, name, unix.O_PATH|unix.O_DIRECTORY)
			if err == nil {
				open(next)
			}
			return next, err
		})
		if err == nil { // the way may end early
			unix.Close(last)
		}
	}
}

// release undoes one client's count in needed.
func (m *mount) release(path string) {
	if m.needed[path]--; m.needed[path] == 0 {
		delete(m.needed, path)
		if m.follower != nil {
			removePlaceholder(m.root, filepath.Base(path))
		}
	}
}

// clearWay makes sure that the host's own path has something of its kind to be mounted on.
// An earlier command, under other rules, may have removed that or put something else there.
func (m *mount) clearWay(path string) error {
	if m.follower != nil {
		return m.putPlaceholder(path)
	}
	var host unix.Stat_t
	if err := unix.Lstat(path, &host); err != nil {
		return nil // so nothing will be mounted
	}
	ensure := func(dir int, name string, isDir bool) error {
		var st unix.Stat_t
		if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
			if (st.Mode&unix.S_IFMT == unix.S_IFDIR) == isDir {
				return nil
			} else if err := unix.Renameat(dir, name, dir, name+".sbx-"+rand.Text()[:4]); err != nil {
				return err
			}
		}
		if isDir {
			return unix.Mkdirat(dir, name, 0o700)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|0o600, 0)
	}
	dir, err := m.walk(m.root, path, func(dir int, name, _ string) (int, error) {
		if err := ensure(dir, name, true); err != nil {
			return -1, err
		}
		return nofollow.OpenPath(dir, name, unix.O_PATH|unix.O_DIRECTORY)
	})
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return ensure(dir, filepath.Base(path), host.Mode&unix.S_IFMT == unix.S_IFDIR)
}
