package views

import (
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/rules"
)

// followers are git's commands that write nothing to a file but what they put in the index, or a conflict that it records.
var followers = []string{"switch", "checkout", "merge", "rebase", "cherry-pick", "revert", "reset", "clone"}

func followsIndex(args []string) bool {
	command, _ := gitCommand(args)
	return slices.Contains(followers, command)
}

// skips reports whether a change is git's replacement of a hidden file, which package held makes up for when the command ends.
func (h *Holder) skips(c gate.Change) bool {
	return (c.Op == gate.OpUnlink || c.Op == gate.OpOpen && c.Flags&unix.O_EXCL != 0) && h.Rules.Access(c.Path) == rules.Hidden &&
		followsIndex(argsOf(c.Thread)) && fspath.Resolver{}.Kind(c.Path) != fspath.Dir && held.IsOnlyHidden(h.Rules, c.Path)
}

// skip has the change seem to succeed. What git writes goes nowhere.
func (h *Holder) skip(c gate.Change) (fd int, err error) {
	defer h.lock()()
	if h.inStore(func() error { return h.store.NoteSkipped(c.Path) }) != nil {
		return -1, gate.ErrNotHeld
	} else if c.Op == gate.OpUnlink {
		return -1, nil
	}
	// With nothing at the name, "git commit -a" would record the removal of a new file. It stops at one that it cannot read.
	if !fspath.Exists(c.Path) && h.Watcher.HideNew(c.Path, (&held.Root{Path: c.Path}).Prepare) != nil {
		return -1, gate.ErrNotHeld
	}
	return unix.MemfdCreate("hidden", unix.MFD_CLOEXEC)
}
