package views

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/internal/tracked"
)

// followers are git's commands that write nothing to a file but what they put in the index, or a conflict that it records.
var followers = []string{"switch", "checkout", "merge", "rebase", "cherry-pick", "revert", "reset", "clone"}

func followsIndex(args []string) bool {
	command, _ := gitCommand(args)
	return slices.Contains(followers, command)
}

// skips reports whether a change is git's replacement of a hidden file, which package held makes up for when the command ends.
func (h *Holder) skips(c gate.Change) bool {
	if c.Op != gate.OpUnlink && (c.Op != gate.OpOpen || c.Flags&unix.O_EXCL == 0) || h.Rules.Access(c.Path) != rules.Hidden {
		return false
	}
	top, _ := held.CheckoutOf(c.Path)
	return top != "" && followsIndex(argsOf(c.Thread)) && fspath.Resolver{}.Kind(c.Path) != fspath.Dir && held.IsOnlyHidden(h.Rules, c.Path)
}

// skip has the change seem to succeed. What git writes goes nowhere.
func (h *Holder) skip(c gate.Change) (fd int, err error) {
	defer h.lock()()
	if h.inStore(func() error { return h.store.NoteSkipped(c.Path, c.Op == gate.OpOpen) }) != nil {
		return -1, gate.ErrNotHeld
	}
	h.keepCovered(c.Path)
	if h.skipped[c.Path] = true; c.Op == gate.OpUnlink {
		return -1, nil
	} else if h.standIn(c.Path) != nil {
		return -1, gate.ErrNotHeld
	}
	return unix.MemfdCreate("hidden", unix.MFD_CLOEXEC)
}

// standIn gives a new hidden file a name. With nothing there, "git commit -a" would record its removal.
func (h *Holder) standIn(path string) error {
	if fspath.Exists(path) {
		return nil
	} else if err := h.inStore(h.useLinks); err != nil {
		return err
	}
	return h.Watcher.HideNew(path, (&held.Root{Path: path}).Prepare)
}

// moveSkipped follows the move of a directory, such as a new clone.
func (h *Holder) moveSkipped(from, to string) {
	for _, path := range slices.Collect(maps.Keys(h.skipped)) {
		if moved := to + strings.TrimPrefix(path, from); fspath.Within(path, from) && h.inStore(func() error { return h.store.NoteSkipped(moved, h.store.WasWritten(path)) }) == nil {
			delete(h.skipped, path)
			h.skipped[moved] = true
			h.keepCovered(moved)
		}
	}
}

// goesWithItsClone reports whether the removal of a hidden file seems to be part of that of a clone or worktree.
func (h *Holder) goesWithItsClone(c gate.Change) bool {
	if h.Rules.Access(c.Path) != rules.Hidden || !h.isInNestedClone(fspath.Parent(c.Path)) {
		return false
	}
	args := argsOf(c.Thread)
	command, _ := gitCommand(args)
	return (command == "worktree" || !remakesFiles(args)) && !namesFile(args, c.Path) && held.IsOnlyHidden(h.Rules, c.Path)
}

// removeHidden removes the real file, if that loses nothing.
func (h *Holder) removeHidden(path string) error {
	defer h.lock()()
	clone, removed := h.nestedCloneOver(fspath.Parent(path)), false
	_ = h.inStore(func() error { // it is refused then
		return mount.Apart(func() {
			strip(path)
			removed = clone != "" && h.store.RemoveHidden(gate.HandleOf(h.state), h.Rules.ProjectTop(clone), clone, path)
		})
	})
	if !removed {
		return gate.ErrNotHeld
	}
	delete(h.skipped, path)
	return nil
}

// Package tracked has the index and the covers agree when a command starts. They part when git rewrites a
// hidden file's entry, inside or outside, so they are made to agree again for each git that starts.

// A checkout has hidden files that git may track.
type checkout struct {
	// names are their paths from its top, and index is the status of the index when the covers last agreed with it.
	names map[string]bool
	index unix.Stat_t
}

func (h *Holder) keepCovered(path string) {
	if top, name := held.CheckoutOf(path); name != "" {
		if h.covered[top] == nil {
			h.covered[top] = &checkout{names: map[string]bool{}}
		}
		h.covered[top].names[name] = true
	}
}

// coverTracked does what it can. The files are hidden in any case.
func (h *Holder) coverTracked() {
	for _, path := range h.Covered {
		h.keepCovered(path)
	}
	h.Covered = nil
	for top, c := range h.covered {
		repo, _ := git.Find(top)
		var index unix.Stat_t
		if repo.Root != top || h.Rules.Access(repo.GitDir+"/index") != rules.Writable || unix.Stat(repo.GitDir+"/index", &index) != nil ||
			index.Ino == c.index.Ino && index.Ctim == c.index.Ctim && len(h.skipped) == 0 {
			continue
		}
		if git.Restat(repo.GitDir, func(name []byte, listed git.Listed) *unix.Stat_t {
			// After a plain "git reset" the file does differ from the index, and a "reset --hard" must write it.
			if !c.names[string(name)] || !listed.IsSeen {
				return nil
			}
			return h.cover(fspath.Child(top, string(name)), listed)
		}) == nil {
			c.index = index
		}
	}
}

// cover returns the status of a hidden file's cover, which it mounts if the one that is there will not do.
// That one stays beneath, so the file is never in sight.
func (h *Holder) cover(path string, listed git.Listed) *unix.Stat_t {
	if h.Rules.Access(path) != rules.Hidden || h.skipped[path] && h.standIn(path) != nil {
		return nil
	}
	target, err := nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return nil
	}
	defer unix.Close(target)
	status := new(unix.Stat_t)
	if unix.Fstat(target, status) != nil || status.Mode&^0o100 != unix.S_IFREG { // such as a copy with its secrets masked
		return nil
	} else if tracked.IsCover(status, listed) {
		return status
	} else if h.openState() != nil {
		return nil
	}
	name, status := tracked.MakeCover(gate.HandleOf(h.state), listed)
	if status == nil {
		return nil
	}
	tree, err := h.coverWith(name, target)
	if err != nil {
		return nil
	}
	unix.Close(tree)
	return status
}
