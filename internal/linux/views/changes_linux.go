package views

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// Hold implements [gate.Holder].
func (h *Holder) Hold(c gate.Change) (fd int, err error) {
	if isList(c.Path) {
		h.uncoverList(c)
	}
	root := h.Rules.HeldRoot(c.Path)
	if root == "" && h.skips(c) {
		return h.skip(c)
	} else if root == "" && c.Op == gate.OpUnlink && h.goesWithItsClone(c) {
		return -1, h.removeHidden(c.Path)
	} else if root == "" && !h.IsActive() {
		return -1, gate.ErrNotHeld
	}
	defer h.lock()()
	h.finishUnlinks(func(thread int, path string) bool {
		remakes := path == c.Path && (c.Op == gate.OpOpen || c.Op == gate.OpPut || c.Op == gate.OpRename)
		return thread == c.Thread && !remakes || !isAlive(thread)
	})
	v := h.viewOver(c.Path)
	switch {
	case c.Op == gate.OpRename && v == nil && h.viewOver(c.From) != nil && h.viewAt(c.From) == nil && h.takes(c, c.From):
		return -1, unix.EXDEV // on which mv copies
	case root == "" && v == nil && c.Op == gate.OpRmdir:
		return -1, h.removeOrdinary(c.Path)
	case root == "" && c.Op == gate.OpMkdir && h.emptied[c.Path]:
		delete(h.emptied, c.Path)
		return -1, nil
	case c.Op == gate.OpMkdir && v.isGone() && c.Path == v.Path: // by any program, since it changes no file
		return -1, h.setGone(v, false)
	case root == "" && v == nil, !h.takes(c, c.Path):
		return -1, gate.ErrNotHeld
	case root == "":
		root = v.Path
	}
	kind := fspath.Resolver{}.Kind(root)
	if h.removed[root] { // which may have vanished
		kind = fspath.File
	}
	if kind == fspath.Dir || kind == fspath.Absent && c.Op == gate.OpMkdir {
		return h.inDirectory(root, kind, c)
	} else if c.Path == root && (kind != fspath.Link || isPlaceholder(root)) {
		return h.onFile(root, c)
	} else if c.Path == root && c.Op == gate.OpUnlink && held.IsOnlyContent(root) && (h.isInNestedClone(fspath.Parent(root)) || h.goesWithItsParent(c, root)) {
		return -1, h.removeLink(root)
	}
	return -1, gate.ErrNotHeld
}

func isPlaceholder(path string) bool {
	target, _ := os.Readlink(path) // anything else is none
	return target == held.Placeholder
}

// takes reports whether the caller is to have its change at path held, and not refused.
// Both are safe, so a guess will do. A refusal tells a plain write at once that it will not last.
func (h *Holder) takes(c gate.Change, path string) bool {
	root := h.Rules.HeldRoot(path)
	switch {
	case !utf8.ValidString(path):
		return false
	case root == "":
		return h.Rules.Access(path) == rules.Writable
	case path == c.Path && strings.Contains(root, "/.git/") && c.Allowed():
		// A repository that the command has made or may remove. Its files stay real while they would run nothing.
		return h.viewAt(root) != nil || h.arms(c, root) && managesFiles(argsOf(c.Thread))
	case c.Op != gate.OpUnlink && c.Op != gate.OpRmdir:
	case h.isInNestedClone(fspath.Parent(root)), h.goesWithItsParent(c, root):
		return true
	default: // what only ever was a copy's
		if v := h.viewAt(root); v != nil && len(v.Base) == 0 {
			return true
		}
	}
	return managesFiles(argsOf(c.Thread))
}

// goesWithItsParent reports whether a removal loosens nothing, and seems to be part of that of an ordinary directory, as in "rm -r".
func (h *Holder) goesWithItsParent(c gate.Change, root string) bool {
	dir := fspath.Parent(root)
	if top := h.Rules.ProjectTop(dir); top == "" || top == dir || strings.Contains(root, "/.git/") || c.Op == gate.OpUnlink && !held.IsOnlyContent(c.Path) {
		return false
	}
	args := argsOf(c.Thread)
	return !remakesFiles(args) && !namesFile(args, root)
}

// arms reports whether a change to one of git's files leaves something that the sweep would move aside.
func (h *Holder) arms(c gate.Change, root string) bool {
	if filepath.Base(root) == "hooks" {
		return c.Path != root && !strings.HasSuffix(c.Path, ".sample") && (c.Op == gate.OpOpen || c.Op == gate.OpSymlink || c.Op == gate.OpPut)
	} else if c.Op != gate.OpPut || filepath.Base(root) != "config" {
		return false
	}
	data, _ := c.Content()             // what cannot be read or
	config, _ := git.ParseConfig(data) // parsed is left to the sweep
	isSafe := func(remote string) bool { return h.SafeRemote(fspath.Parent(fspath.Parent(root)), remote) }
	return slices.ContainsFunc(config, func(e git.Entry) bool { return !config.InertWhenNew(e, isSafe) })
}

// open returns the view of a root, and makes it if there is none.
func (h *Holder) open(root string, isDir bool, prepare func(*held.Root) error) (v *view, err error) {
	if v = h.viewAt(root); v != nil {
		return v, nil
	}
	if nested := h.hideBeneath(root); len(nested) > 0 { // in its ordinary directories
		defer h.showAgain(nested, func(*held.Root) error { return nil })
	}
	err = h.inStore(func() error {
		r, c, err := h.load(root, isDir)
		if err == nil && prepare != nil {
			err = prepare(r)
		}
		if err == nil {
			_ = r.CopyDirs(c) // git counts on those that it has just seen, but a held file may be in the way of one
			v, err = h.show(r, c.Same())
		}
		return err
	})
	if v == nil {
		err = gate.ErrNotHeld
	}
	return v, err
}

// inDirectory makes a change in the copy of a directory.
func (h *Holder) inDirectory(root string, kind fspath.Kind, c gate.Change) (fd int, err error) {
	v := h.viewAt(root)
	switch {
	case c.Path == root && c.Op == gate.OpMkdir && kind == fspath.Dir:
		return -1, unix.EEXIST
	case (c.Op == gate.OpRename || c.Op == gate.OpPut) && v.isGone() && isGitMove(argsOf(c.Thread)): // git's other commands would make the directory
		return -1, unix.ENOENT
	case c.Path == root && c.Op != gate.OpMkdir && c.Op != gate.OpRmdir && c.Op != gate.OpChmod:
		return -1, gate.ErrNotHeld
	case c.Op == gate.OpRename && (!fspath.Within(fspath.Parent(c.From), root) || v != nil && h.viewOver(c.From) != v || !h.takes(c, c.From)):
		return -1, gate.ErrNotHeld
	case v == nil && c.Op == gate.OpMkdir && fspath.Exists(c.Path):
		return -1, unix.EEXIST
	case v == nil && (c.Op == gate.OpUnlink || c.Op == gate.OpRmdir) && !fspath.Exists(c.Path):
		return -1, unix.ENOENT
	}
	wasShown := v != nil
	if v, err = h.open(root, true, nil); err != nil {
		return -1, err
	}
	if c.Path == root && c.Op == gate.OpRmdir {
		return -1, h.removeDirectory(v)
	} else if err := h.setGone(v, v.Gone && (c.Op == gate.OpUnlink || c.Op == gate.OpRmdir)); err != nil || c.Path == root {
		return -1, err
	}
	if fspath.Parent(c.Path) == root && h.Rules.Access(c.Path) == rules.Writable && (c.Op == gate.OpMkdir || slices.Contains(v.Through, filepath.Base(c.Path))) {
		return -1, h.changeThrough(v, c)
	}
	dir, name, err := h.reach(v, c.Path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	switch c.Op {
	case gate.OpOpen:
		return openIn(dir, name, c.Flags, c.Mode)
	case gate.OpMkdir:
		if err = unix.Mkdirat(dir, name, c.Mode); !wasShown && errors.Is(err, unix.EEXIST) { // in a copy that the caller could not see
			err = nil
		}
		return -1, err
	case gate.OpSymlink:
		return -1, unix.Symlinkat(c.Target, dir, name)
	case gate.OpUnlink:
		return -1, unix.Unlinkat(dir, name, 0)
	case gate.OpRmdir:
		return -1, unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	case gate.OpChmod:
		return -1, chmodIn(dir, name, c.Mode)
	case gate.OpPut:
		data, err := c.Content()
		if err != nil {
			return -1, err
		}
		_ = unix.Unlinkat(dir, name, 0) // the open says if something stays
		return -1, put(dir, name, data, c.Mode)
	}
	fromDir, fromName, err := h.reach(v, c.From)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fromDir)
	return -1, unix.Renameat2(fromDir, fromName, dir, name, uint(c.Flags))
}

// reach opens the directory of the copy that has a path's name, and takes off the real files that were mounted on the way.
func (h *Holder) reach(v *view, whole string) (dir int, name string, err error) {
	rel := whole[len(v.Path)+1:]
	for end := 1; end <= len(rel); end++ {
		if end < len(rel) && rel[end] != '/' {
			continue
		}
		if shown, err := nofollow.OpenPath(v.tree, path.Dir(rel[:end]), unix.O_PATH|unix.O_DIRECTORY); err == nil {
			if !slices.Contains(v.Through, rel[:end]) {
				mount.Strip(shown, path.Base(rel[:end]))
			}
			unix.Close(shown)
		}
	}
	dir, err = nofollow.OpenPath(h.state, path.Dir(h.Store+"/"+v.CopyName()+"/"+rel), unix.O_PATH|unix.O_DIRECTORY)
	return dir, path.Base(rel), err
}

// openIn leaves a link to the gate, which follows it.
func openIn(dir int, name string, flags int, mode uint32) (int, error) {
	var st unix.Stat_t
	if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		return -1, gate.ErrNotHeld
	}
	return unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
}

func chmodIn(dir int, name string, mode uint32) error {
	fd, err := nofollow.OpenPath(dir, name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod(gate.HandleOf(fd), mode)
}

func put(dir int, name string, data []byte, mode uint32) error {
	fd, err := openIn(dir, name, unix.O_WRONLY|unix.O_CREAT, mode)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	_, err = f.Write(data)
	return errors.Join(err, f.Truncate(int64(len(data))), f.Close())
}

// changeThrough makes or removes an ordinary directory at the top of a copy. That is a real one, which the rules leave to the command.
func (h *Holder) changeThrough(v *view, c gate.Change) error {
	name := filepath.Base(c.Path)
	switch {
	case c.Op == gate.OpMkdir && fspath.Exists(c.Path):
		return unix.EEXIST
	case name == ".git" || name != "worktrees" && slices.Contains(git.Marks, name): // which the gate would have noted
		return unix.EACCES
	case c.Op != gate.OpMkdir && c.Op != gate.OpRmdir:
		return gate.ErrNotHeld
	case c.Op == gate.OpRmdir:
		if h.clear(c.Path); !fspath.IsEmptyDir(c.Path) {
			return unix.ENOTEMPTY
		}
		mount.Strip(v.tree, name)
	}
	return h.inStore(func() (err error) {
		if v.Root, err = h.reload(v); err != nil {
			return err
		}
		if c.Op == gate.OpRmdir {
			v.Through = slices.DeleteFunc(v.Through, func(other string) bool { return other == name })
			return errors.Join(unix.Unlinkat(v.real, name, unix.AT_REMOVEDIR), unix.Unlinkat(v.tree, name, unix.AT_REMOVEDIR), v.Save())
		}
		if err := unix.Mkdirat(v.real, name, c.Mode); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		return errors.Join(v.PassThrough(name), v.Save(), mount.Show(v.real, v.tree, name, true))
	})
}

// reload returns a view's record as it is now, since other runs change it too.
func (h *Holder) reload(v *view) (*held.Root, error) {
	r, err := h.store.Root(v.Path)
	if r == nil || err != nil {
		return v.Root, unix.ESTALE
	}
	return r, nil
}

// onFile makes a change to the copy of a single file. That keeps its inode, which other sandboxes have mounted too.
func (h *Holder) onFile(root string, c gate.Change) (fd int, err error) {
	wasUnlinked := h.unlinked[c.Thread] == root
	exists := !wasUnlinked && !h.removed[root] && fspath.Exists(root) && !isPlaceholder(root)
	// Git's configuration changes only by way of its lock.
	if strings.Contains(root, "/.git/") && c.Op != gate.OpPut && (c.Op != gate.OpChmod && (c.Op != gate.OpUnlink || !c.Allowed()) || h.viewAt(root) == nil) {
		return -1, gate.ErrNotHeld
	}
	var data []byte
	switch {
	case c.Op == gate.OpPut:
		if data, err = c.Content(); err != nil {
			return -1, err
		}
	case c.Op != gate.OpOpen && c.Op != gate.OpUnlink && c.Op != gate.OpChmod:
		return -1, gate.ErrNotHeld
	case c.Op == gate.OpUnlink && h.removed[root] && fspath.Exists(root): // which is still in sight
		return -1, nil
	case !exists && (c.Op != gate.OpOpen || c.Flags&unix.O_CREAT == 0):
		return -1, unix.ENOENT
	case exists && c.Op == gate.OpOpen && c.Flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL:
		return -1, unix.EEXIST
	case c.Op == gate.OpUnlink && !strings.Contains(root, "/.git/") && remakesFiles(argsOf(c.Thread)):
		if h.unlinked[c.Thread] = root; seeksByName(argsOf(c.Thread)) { // which may have started with nothing removed
			h.follow(c.Thread).seeks = true
		}
		return -1, nil
	case c.Op == gate.OpUnlink:
		return -1, h.removeFile(root)
	}
	delete(h.unlinked, c.Thread)
	v, err := h.open(root, false, func(r *held.Root) error {
		r.Removed = false
		return r.Save()
	})
	if err != nil {
		return -1, err
	}
	v.maker = c.Thread
	dir, err := nofollow.OpenPath(h.state, path.Dir(h.Store+"/"+v.CopyName()), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	name := path.Base(v.CopyName())
	switch {
	case c.Op == gate.OpChmod:
		return -1, chmodIn(dir, name, c.Mode)
	case c.Op == gate.OpOpen && exists:
		return openIn(dir, name, c.Flags, 0)
	}
	if err := chmodIn(dir, name, 0o600); err != nil {
		return -1, err
	}
	if fd = -1; c.Op == gate.OpPut {
		err = put(dir, name, data, c.Mode)
	} else {
		fd, err = openIn(dir, name, c.Flags&^unix.O_EXCL|unix.O_TRUNC, 0)
	}
	_ = chmodIn(dir, name, c.Mode) // that worked a moment ago
	return fd, err
}
