package gate

import (
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// Where sbx may mount, a large entry of a [Linked] directory is a part: an overlay on a
// directory, or a read-only mount of a file. The kernel would refuse to remove or replace one.

// mayHavePart reports whether a mount at path could only be a part. Those that enforce a rule are not writable.
func (r *request) mayHavePart(path string) bool {
	return r.Mounts != nil && slices.ContainsFunc(r.Linked, func(l *Linked) bool { return path != l.path && fspath.Within(path, l.path) }) &&
		r.Rules.Layered(path) && r.Rules.Access(path) == rules.Writable
}

func (r *request) isMounted(e Entry) bool {
	return r.mayHavePart(e.path) && links.IsMounted(e.dir, e.name)
}

// isInPart reports whether a descriptor is on the writable mount that path, or its parent, leads to.
// Parts come and go without init, so it does not know their mounts.
func (r *request) isInPart(fd int, path string) bool {
	var fs unix.Statfs_t
	if !r.mayHavePart(path) || unix.Fstatfs(fd, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 || fs.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return false
	}
	id := nofollow.MountID(fd)
	return id != 0 && slices.ContainsFunc([]string{fspath.Parent(path), path}, func(path string) bool {
		found, err := nofollow.OpenPath(r.root, path, unix.O_PATH)
		defer unix.Close(found)
		return err == nil && nofollow.MountID(found) == id
	})
}

// changeMounted has a change to a mounted file tried again on a copy. ok is false if there is none at path.
func (r *request) changeMounted(path string) (a answer, ok bool) {
	if !r.mayHavePart(path) {
		return a, false
	}
	dir, err := r.keep(nofollow.OpenPath(r.root, fspath.Parent(path), unix.O_PATH|unix.O_DIRECTORY))
	if err != nil || !links.IsMounted(dir, filepath.Base(path)) {
		return a, false
	}
	switch err := links.CopyMounted(dir, filepath.Base(path)); {
	case err == nil:
		r.again = unix.EROFS
		return pass, true
	case errors.Is(err, links.ErrTooLarge):
		r.refusal = &Refusal{Path: path, Why: err.Error()}
	case !errors.Is(err, links.ErrNotUsers):
		return result(err), true
	}
	return result(unix.EROFS), true
}

// moveMounted answers the renaming of a part. On EXDEV, "mv" copies it and then removes it.
func (r *request) moveMounted(e Entry) (a answer, ok bool) {
	if !r.isMounted(e) {
		return a, false
	} else if links.CopyMounted(e.dir, e.name) != nil {
		return result(unix.EXDEV), true
	}
	return a, false
}

// unlinkEntry removes a part too.
func (r *request) unlinkEntry(e Entry, flags int) error {
	err := unix.Unlinkat(e.dir, e.name, flags)
	if errors.Is(err, unix.EBUSY) && r.isMounted(e) {
		return links.RemoveMounted(e.dir, e.name)
	}
	return err
}
