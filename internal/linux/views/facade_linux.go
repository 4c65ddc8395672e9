package views

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/profile"
)

// The rest of this package works on the real directories, with the views mounted in them. The facade shows the outcome.

// Facade implements [gate.Holder].
func (h *Holder) Facade() gate.Facade { return h.facade }

// route leads to path as it is behind the facade, or to the copy that only the facade shows there.
func (h *Holder) route(path string) string {
	for _, v := range h.views {
		if v.inFacade && fspath.Within(path, v.Path) {
			return gate.HandleOf(h.state) + "/" + h.Store + "/" + v.CopyName() + path[len(v.Path):]
		}
	}
	return nofollow.Route(path)
}

// list is [fspath.List] with such copies.
func (h *Holder) list(dir string) ([]fspath.Entry, error) {
	entries, err := fspath.List(h.route(dir))
	for _, v := range h.views {
		if v.inFacade && fspath.Parent(v.Path) == dir {
			entries = append(entries, fspath.Entry{Name: filepath.Base(v.Path)})
		}
	}
	return entries, err
}

// canOverride leaves out the directories in which copies and the sweep change names unknown to the facade.
func (h *Holder) canOverride(path string) bool {
	top := h.Rules.ProjectTop(fspath.Parent(path))
	inside := path[len(top):]
	return !strings.Contains(inside, "/.git/") && !strings.Contains(inside, "/"+rules.ClaudeDir+"/") && h.facade.Admits(top, path)
}

// wouldLoseCopy reports whether a directory has a copy in it that the gate cannot see, and that could not be shown after its move.
func (h *Holder) wouldLoseCopy(from, to string) bool {
	for path, v := range h.views {
		if v.inFacade && path != from && fspath.Within(path, from) && !h.isRoot(to+path[len(from):]) {
			return true
		}
	}
	return false
}

func (h *Holder) isOmitted(path string) bool {
	return slices.ContainsFunc(h.omitted, func(above string) bool { return fspath.Within(path, above) })
}

// present tells the facade how things stand.
func (h *Holder) present() {
	if absent := h.findAbsent(); !slices.Equal(absent, h.absent) {
		before := h.omitted
		h.absent, h.omitted = absent, nil
		for _, path := range absent {
			if !h.isOmitted(path) && (slices.Contains(before, path) || h.canOverride(path)) {
				h.omitted = append(h.omitted, path)
			}
		}
		h.recordGone()
		defer h.excludeRemoved()
	}
	overrides, copies := map[string]mount.Override{}, []string{}
	for _, v := range h.views {
		if v.inFacade {
			overrides[v.Path], copies = mount.Override(h.Store+"/"+v.CopyName()), append(copies, v.Path)
		}
	}
	for _, path := range h.omitted {
		overrides[path] = mount.Absent
	}
	if err := h.facade.Show(overrides); err != nil {
		h.Notify(profile.Notice{Text: "held changes are shown with placeholders, and removed files stay in sight: " + err.Error()})
		h.omitted = nil
		for _, path := range copies {
			h.hideBeneath(path)
		}
		h.showAgain(copies, func(*held.Root) error { return nil })
	}
}

// findAbsent returns, parents first, what the commands have removed and is still there.
func (h *Holder) findAbsent() []string {
	absent := slices.Collect(maps.Keys(h.removed))
	for path, v := range h.views {
		if v.gone && h.isEmptied(path) {
			absent = append(absent, path)
		}
	}
	for dir := range h.emptied {
		if h.isEmptied(dir) {
			absent = append(absent, dir)
		}
	}
	slices.SortFunc(absent, fspath.Compare)
	return absent
}

// recordGone lets later commands know which directories have been removed. If it cannot, they see empty ones.
func (h *Holder) recordGone() {
	paths := slices.AppendSeq(slices.Collect(maps.Keys(h.removed)), maps.Keys(h.views))
	if len(paths) == 0 {
		return
	}
	_ = h.inStore(func() error {
		for _, path := range paths {
			gone := ""
			if i := slices.IndexFunc(h.absent, func(above string) bool { return fspath.Within(path, above) }); i >= 0 {
				gone = h.absent[i]
			}
			inSight := h.removed[path] && !h.isOmitted(path)
			if r, _ := h.store.Root(path); r != nil && (r.Gone != gone || r.InSight != inSight) {
				r.Gone, r.InSight = gone, inSight
				_ = r.Save()
			}
		}
		return nil
	})
}

// recallGone takes that up again, for a root that has just been shown.
func (h *Holder) recallGone(r *held.Root) {
	if r.Gone == "" || !fspath.Within(r.Path, r.Gone) {
		return
	} else if v := h.views[r.Path]; v != nil {
		v.gone = h.isEmptied(r.Path)
	}
	for dir := fspath.Parent(r.Path); fspath.Within(dir, r.Gone); dir = fspath.Parent(dir) {
		h.emptied[dir] = true
	}
}
