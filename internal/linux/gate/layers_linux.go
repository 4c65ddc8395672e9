package gate

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// Layers are the mounts in which the command's writes are private to the workspace.
type Layers interface {
	// Layer identifies the layer that a descriptor's file is in, or returns 0. isStore is set if that is a tool's.
	Layer(fd int) (id uint64, isStore bool)
	// MakeOwn makes a private directory in a read-only one, and RemoveOwn removes it.
	MakeOwn(path string, mode uint32) error
	RemoveOwn(path string) error
}

// isHosts reports whether a path that the rules open only in a layer has led to a file of the host's. A standard
// stream may be one with the same path, and so may a directory that the host has made since the start.
func (r *request) isHosts(fd int, path string) bool {
	if !r.Rules.Layered(path) {
		return false
	} else if r.Mounts == nil {
		return !r.isLinked(fd)
	}
	id, _ := r.Mounts.Layer(fd)
	return id == 0 && !r.isInPart(fd, path)
}

// isLayerTop reports whether e is where a layer is mounted, or would be.
func (r *request) isLayerTop(e Entry) bool {
	return r.Rules.Layered(e.path) && !r.Rules.Layered(fspath.Parent(e.path)) && r.Rules.Access(e.path) == rules.Writable
}

func (r *request) makeOwn(e Entry, mode uint32) answer {
	if e.Exists() {
		return result(unix.EEXIST)
	} else if err := r.takeUmask(); err != nil {
		return result(err)
	}
	return result(r.Mounts.MakeOwn(e.path, mode))
}

// linkOrCopy makes a hard link. None crosses mounts, but package managers link from their stores into
// a project, and without that some fail and others move the store. They take those files for constant, so a copy serves.
func (r *request) linkOrCopy(f file, e Entry) error {
	err := unix.Linkat(r.ownFDs, f.reopen(), e.dir, e.name, unix.AT_SYMLINK_FOLLOW)
	if !errors.Is(err, unix.EXDEV) || r.Mounts == nil || !f.is(unix.S_IFREG) || !r.mayWriteFile(f) {
		return err
	}
	_, fromStore := r.Mounts.Layer(f.fd)
	if _, toStore := r.Mounts.Layer(e.dir); !fromStore && !toStore {
		return err
	}
	return copyFile(f, e)
}

func copyFile(f file, e Entry) error {
	source, err := os.Open(f.exactly())
	if err != nil {
		return unix.EXDEV
	}
	defer source.Close()
	fd, err := unix.Openat(e.dir, e.name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	dest := os.NewFile(uintptr(fd), e.name)
	defer dest.Close()
	if _, err = dest.ReadFrom(source); err == nil {
		err = errors.Join(unix.Fchmod(fd, f.Mode&0o777), unix.UtimesNano(HandleOf(fd), []unix.Timespec{f.Atim, f.Mtim}))
	}
	if err != nil {
		_ = unix.Unlinkat(e.dir, e.name, 0) // the first error is the one to give
	}
	return err
}

// socketBeneath returns the host's socket that an overlay shows as f, and through which no connection reaches it.
// It finds one only where every socket may be used.
func (r *request) socketBeneath(f file) (fd int, found bool) {
	if !r.Rules.Layered(f.path) || r.Rules.Access(f.path) == rules.Hidden {
		return 0, false
	}
	for path, dir := range r.Beneath {
		if !fspath.Within(f.path, path) {
			continue
		}
		// An overlay shows the times of the file that it has. With others, the socket is a command's own.
		var st unix.Stat_t
		hosts, err := r.keep(nofollow.OpenPath(dir, "."+f.path[len(path):], unix.O_PATH))
		if err == nil && unix.Fstat(hosts, &st) == nil && st.Mode == f.Mode && st.Mtim == f.Mtim {
			return hosts, true
		}
	}
	return 0, false
}
