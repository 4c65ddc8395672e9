package views

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/profile"
)

// No mount can take a name out of a listing. So a root is removed for real where that loosens nothing, and
// the store keeps what it had. Otherwise a directory stays as an empty one, and a file stays as it is, for git to ignore.

// finishUnlinks removes the files that git has unlinked and not made again, as far as done picks them.
func (h *Holder) finishUnlinks(done func(thread int, path string) bool) {
	for thread, path := range h.unlinked {
		if done(thread, path) {
			delete(h.unlinked, thread)
			if err := h.removeFile(path); err != nil {
				h.Notify(profile.Notice{Text: "could not remove " + path + ": " + err.Error()})
			}
		}
	}
}

func (h *Holder) removeFile(path string) error {
	shown := len(h.hideBeneath(path)) > 0
	return h.inStore(func() error {
		seen, _ := h.store.Root(path) // load says what is wrong
		r, _, err := h.load(path, false)
		if err != nil || shown && seen != nil && !maps.Equal(seen.Base, r.Base) { // an edit of the user's that the command has not seen
			return err
		}
		if h.loosensNothing(r) && h.purge(r) == nil {
			return nil
		}
		r.Removed, h.removed[path] = true, true
		return r.Save()
	})
}

// removeLink removes a protected name that is a link, of which there can be no copy.
func (h *Holder) removeLink(path string) error {
	return h.inStore(func() error {
		link, err := held.ReadReal(path)
		if err != nil || link.Kind != held.Link {
			return gate.ErrNotHeld
		}
		if lost := h.Watcher.Around(path, true, func() { strip(path); err = h.store.Apply(held.Change{Path: path, Old: link}) }); lost != nil {
			h.Lose(lost)
		}
		return err
	})
}

func (h *Holder) removeDirectory(v *view) error {
	if !fspath.IsEmptyDir(v.Path) {
		return unix.ENOTEMPTY
	}
	// While the real one has files, git may yet put others in their place.
	if fspath.IsEmptyDir(gate.HandleOf(v.real) + "/.") {
		h.hide(v)
		return h.inStore(func() error {
			r, _, err := h.load(v.Path, true)
			if err != nil || len(r.Base) > 0 {
				return errors.Join(err, unix.ENOTEMPTY)
			}
			return h.purge(r)
		})
	}
	return h.setGone(v, true)
}

func (h *Holder) setGone(v *view, gone bool) error {
	if v.Gone == gone {
		return nil
	}
	return h.inStore(func() (err error) {
		if v.Root, err = h.reload(v); err != nil {
			return err
		}
		v.Gone = gone
		return v.Save()
	})
}

// isGone reports whether v, which may be nil, stands for no directory. The user may have put files in it since.
func (v *view) isGone() bool { return v != nil && v.Gone && fspath.IsEmptyDir(v.Path) }

// loosensNothing reports whether all of a real root may go.
func (h *Holder) loosensNothing(r *held.Root) bool {
	for rel := range r.Base {
		if path := filepath.Join(r.Path, rel); h.Rules.HeldRoot(path) == "" || !held.IsOnlyContent(path) && (!strings.Contains(path, "/.git/") || !h.Rules.Removable(path)) {
			return false
		}
	}
	return true
}

// isNestedClone reports whether dir is, or has just been, a clone or worktree that lies below a working directory.
func (h *Holder) isNestedClone(dir string) bool {
	was, ok := h.checkouts.Load(dir)
	top := h.Rules.ProjectTop(dir)
	return top != "" && top != dir && (ok && was == fspath.Identity(dir) || fspath.Exists(dir+"/.git")) && h.IsClone(dir)
}

func (h *Holder) isInNestedClone(dir string) bool { return h.nestedCloneOver(dir) != "" }

func (h *Holder) nestedCloneOver(dir string) string {
	for ; dir != "/"; dir = fspath.Parent(dir) {
		if h.isNestedClone(dir) {
			return dir
		}
	}
	return ""
}

// LetsMove implements [gate.Holder].
func (h *Holder) LetsMove(from, to string) bool {
	defer h.lock()()
	h.reappear(from)
	return h.inStore(func() error { return h.store.NoteMove(h.Rules, from, to) }) == nil
}

// isEmptied reports whether all that is left at path is what the commands have removed, or emptied.
func (h *Holder) isEmptied(path string) bool {
	if h.removed[path] {
		return true
	} else if v := h.viewAt(path); v != nil {
		return v.Dir && fspath.IsEmptyDir(path)
	}
	entries, err := fspath.List(path)
	return err == nil && h.emptied[path] && !slices.ContainsFunc(entries, func(e fspath.Entry) bool { return !h.isEmptied(fspath.Child(path, e.Name)) })
}

// removeOrdinary serves the removal of a directory in which roots are left that the commands have removed. If those
// cannot really go, it stays, and the call succeeds all the same: git takes no notice of empty directories.
func (h *Holder) removeOrdinary(dir string) error {
	isIn := func(path string) bool { return path != dir && fspath.Within(path, dir) }
	if !slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(h.views)), maps.Keys(h.removed)), isIn) || h.Rules.Access(dir) != rules.Writable {
		return gate.ErrNotHeld
	}
	h.clear(dir)
	if h.emptied[dir] = true; fspath.IsEmptyDir(dir) || !h.isEmptied(dir) {
		delete(h.emptied, dir)
		return gate.ErrNotHeld
	}
	return nil
}

// clear empties a directory, if all that is left in it is what the commands have removed. A clone or worktree
// takes its settings with it, since nothing is left for them to restrain, but only when it goes as a whole.
func (h *Holder) clear(dir string) {
	entries, _ := fspath.List(dir) // the removal says what is wrong
	if len(entries) == 0 || slices.ContainsFunc(entries, func(e fspath.Entry) bool { return !h.isEmptied(fspath.Child(dir, e.Name)) }) {
		return
	}
	_ = h.inStore(func() error { return h.clearEmptied(dir, h.isNestedClone(dir)) }) // likewise
}

func (h *Holder) clearEmptied(dir string, withSettings bool) error {
	entries, _ := fspath.List(dir) // the removal says what is wrong
	for _, e := range entries {
		path := fspath.Child(dir, e.Name)
		if h.emptied[path] {
			if err := h.clearEmptied(path, withSettings); err != nil {
				return err
			} else if held.RemoveEmpty(path) {
				delete(h.emptied, path)
			}
			continue
		}
		isDir := !h.removed[path]
		h.hideBeneath(path)
		r, c, err := h.load(path, isDir)
		if err != nil {
			return err
		}
		isFree := h.loosensNothing(r) || withSettings && h.isAllHoldable(r)
		if !c.IsEmpty() || !isFree || h.purge(r) != nil {
			_, _ = h.show(r, nil) // it is shown at the next command's start otherwise
		}
	}
	return nil
}

// isAllHoldable reports whether no setting closes any of a root's real files.
func (h *Holder) isAllHoldable(r *held.Root) bool {
	for rel := range r.Base {
		if path := filepath.Join(r.Path, rel); h.Rules.HeldRoot(path) == "" && !h.Rules.Removable(path) {
			return false
		}
	}
	return true
}

// purge removes a real root, once the mounts that protect it are off.
func (h *Holder) purge(r *held.Root) (err error) {
	if err := r.NoteRemoval(); err != nil {
		return err
	}
	lost := h.Watcher.Around(r.Path, true, func() {
		strip(r.Path)
		entries, _ := fspath.List(r.Path) // it may be a file
		for _, e := range entries {
			strip(fspath.Child(r.Path, e.Name))
		}
		err = r.Remove()
	})
	if lost != nil {
		h.Lose(lost)
	}
	if err == nil {
		delete(h.removed, r.Path)
	}
	return err
}

func strip(path string) {
	if dir, err := nofollow.OpenPath(unix.AT_FDCWD, fspath.Parent(path), unix.O_PATH|unix.O_DIRECTORY); err == nil {
		mount.Strip(dir, filepath.Base(path))
		unix.Close(dir)
	}
}
