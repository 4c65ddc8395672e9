package views

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
)

// A file whose removal is held stays in its directory's listing, and git would take it for a new one: it would list it, add
// it again, and refuse to check it out. So the sandbox is shown an "info/exclude" that also names the file.
// The same goes for a hidden file that git has been let to believe that it removed, or that it does not track.

// An exclusion is such a list, mounted on the real one. For a command that adds to the list, it is taken off until the next git starts.
type exclusion struct {
	tree  int
	added string
}

func isList(path string) bool { return strings.HasSuffix(path, "/info/exclude") }

// uncoverList comes before a change to a list.
func (h *Holder) uncoverList(c gate.Change) {
	defer h.lock()()
	// If the end of a git were noticed only afterwards, that could cover the list again.
	h.forgetEnded()
	h.updateLists()
	// Any other edit would copy the added lines.
	if c.Op == gate.OpUnlink || c.Op == gate.OpOpen && c.Flags&unix.O_APPEND != 0 {
		h.showRealList(c.Path)
	}
}

// updateLists comes before the lock is released.
func (h *Holder) updateLists() {
	paths := slices.AppendSeq(slices.Collect(maps.Keys(h.removed)), maps.Keys(h.skipped))
	for _, g := range h.gits {
		paths = append(paths, g.ignored...)
	}
	slices.Sort(paths)
	if paths = slices.Compact(paths); slices.Equal(h.excluded, paths) && !h.listsAreStale {
		return
	}
	h.excluded, h.listsAreStale = paths, false
	added := map[string]string{}
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `\ `)
	for _, path := range h.excluded {
		if list, rel := held.ExcludeFile(path); list != "" && h.Rules.Write(list).Allowed() {
			added[list] += "\n/" + literal.Replace(rel)
		}
	}
	for list, e := range h.exclusions {
		if e.added != added[list] {
			h.showRealList(list)
		}
	}
	for list, lines := range added {
		if _, ok := h.exclusions[list]; !ok {
			_ = h.exclude(list, lines) // git then sees a new file, which loosens nothing
		}
	}
}

func (h *Holder) exclude(list, lines string) error {
	real, err := nofollow.OpenPath(unix.AT_FDCWD, list, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(real)
	data, err := git.ReadFile(gate.HandleOf(real))
	if err = cmp.Or(err, h.openState()); err != nil {
		return err
	}
	name, err := h.store.KeepList(append(data, lines+"\n"...))
	if err != nil {
		return err
	}
	tree, err := h.coverWith(h.Store+"/"+name, real)
	if err == nil {
		h.exclusions[list] = exclusion{tree, lines}
	}
	return err
}

// coverWith mounts a file of the state directory, read-only.
func (h *Holder) coverWith(name string, target int) (tree int, err error) {
	if tree, err = mount.Writable(h.State, name); err != nil {
		return -1, err
	}
	if err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err == nil {
		err = mount.Cover(tree, target)
	}
	if err != nil {
		unix.Close(tree)
	}
	return tree, err
}

func (h *Holder) showRealLists() {
	for list := range h.exclusions {
		h.showRealList(list)
	}
	h.excluded = nil
}

func (h *Holder) showRealList(list string) {
	if e, ok := h.exclusions[list]; ok {
		mount.Uncover(e.tree)
		unix.Close(e.tree)
		delete(h.exclusions, list)
	}
}
