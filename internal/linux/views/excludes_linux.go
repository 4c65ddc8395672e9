package views

import (
	"maps"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
)

// A file whose removal is held stays in its directory's listing, and git would take it for a new one: it would list it, add
// it again, and refuse to check it out. So the sandbox is shown an "info/exclude" that also names the file.

// An exclusion is such a list, mounted on the real one.
type exclusion struct {
	tree  int
	added string
}

// excludeRemoved brings the lists up to date.
func (h *Holder) excludeRemoved() {
	if len(h.removed)+len(h.exclusions) == 0 || slices.Equal(h.excluded, slices.Sorted(maps.Keys(h.removed))) {
		return
	}
	h.excluded = slices.Sorted(maps.Keys(h.removed))
	added := map[string]string{}
	for _, path := range h.excluded {
		if list, rel := held.ExcludeFile(path); list != "" && h.Rules.Write(list).Allowed() {
			added[list] += "\n/" + regexp.MustCompile(`[\\*?\[]`).ReplaceAllString(rel, `\$0`)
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
	if err != nil {
		return err
	}
	name, err := h.store.KeepList(append(data, lines+"\n"...))
	if err != nil {
		return err
	}
	tree, err := mount.Writable(h.State, h.Store+"/"+name)
	if err != nil {
		return err
	}
	// Read-only, since a command's edit would be lost.
	if err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err == nil {
		err = mount.Cover(tree, real)
	}
	if err != nil {
		unix.Close(tree)
		return err
	}
	h.exclusions[list] = exclusion{tree, lines}
	return nil
}

func (h *Holder) showRealList(list string) {
	if e, ok := h.exclusions[list]; ok {
		mount.Uncover(e.tree)
		unix.Close(e.tree)
		delete(h.exclusions, list)
	}
}
