package seatbelt

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/profile"
)

func (w *writer) spelled(p rules.Pattern) rules.Pattern {
	return rules.Pattern{Base: w.run.Spell(p.Base), Glob: p.Glob}
}

func (w *writer) covers(p rules.Pattern, r reach) filter { return w.match(w.spelled(p), r) }

// match is covers for a pattern that is spelled already.
func (w *writer) match(p rules.Pattern, r reach) filter {
	switch {
	case len(p.Glob) > 0:
		return w.bounded("regex", regex(p, r, beneath))
	case r == narrow || p.Base == "/":
		return w.bounded("subpath", p.Base)
	}
	// The expression also covers the creation of Base itself, which subpath is said to miss.
	return anyOf(w.bounded("subpath", p.Base), w.bounded("regex", regex(p, r, beneath)))
}

func (w *writer) closes(r *rules.FileRule, reopened ...filter) filter {
	for _, path := range r.Except {
		reopened = append(reopened, w.covers(rules.Pattern{Base: path}, narrow))
	}
	if len(r.Unless) == 0 {
		return w.covers(r.Pattern, wide).unless(reopened...)
	}
	var spared []filter
	for _, p := range r.Unless {
		spared = append(spared, w.bounded("regex", regex(w.spelled(p), narrow, "$")))
	}
	// No filter can ask which parent was matched, so what lies in a directory that is spared stays closed.
	pattern := w.spelled(r.Pattern)
	return anyOf(w.bounded("regex", regex(pattern, wide, "$")).unless(spared...), w.bounded("regex", regex(pattern, wide, "/"))).unless(reopened...)
}

// rules returns, once each, the rules with an effect that keep accepts.
func (w *writer) rules(keep func(rules.Effect) bool) (set []*rules.FileRule) {
	type key struct {
		effect       rules.Effect
		repo         bool
		base, glob   string
		exceptedList string
	}
	seen := map[key]bool{}
	for _, r := range slices.Concat(w.policy.Files.Rules.All(), userDirRules(w.policy), w.policy.AwaitedRules()) {
		k := key{r.Effect, r.Scope.IsRepo(), r.Base, strings.Join(r.Glob, "/"), strings.Join(r.Except, "\x00")}
		for _, p := range r.Unless {
			k.exceptedList += "\x00!" + p.String()
		}
		forLinux := r.Scope == profile.ScopeBuiltin && r.Base == "/dev/shm"
		if keep(r.Effect) && !seen[k] && !forLinux {
			seen[k] = true
			set = append(set, r)
		}
	}
	slices.SortStableFunc(set, func(a, b *rules.FileRule) int { return fspath.Compare(a.Base, b.Base) })
	return set
}

// files writes the grants first. Nothing re-opens a deny but the exceptions built into it.
func (w *writer) files() {
	writable := w.rules(func(e rules.Effect) bool { return e == rules.GrantWrite })
	readable := w.rules(func(e rules.Effect) bool { return e == rules.GrantRead })
	inWritable := func(r *rules.FileRule) bool {
		return slices.ContainsFunc(writable, func(g *rules.FileRule) bool { return overlap(w.spelled(r.Pattern), w.spelled(g.Pattern)) })
	}

	w.section("Files")
	w.always("readable by default", "allow file-read*")
	for _, r := range writable {
		w.allow(r.Rule.String(), "file-write*", w.covers(r.Pattern, narrow))
	}
	w.hereDocuments()
	var guarded []*rules.FileRule
	var paths []string
	for _, r := range w.rules(func(e rules.Effect) bool { return e == rules.DenyWrite || e == rules.Protect }) {
		switch {
		case !inWritable(r):
		case w.isFound(r):
			paths = append(paths, r.Base)
		default:
			guarded = append(guarded, r)
			w.deny(r.Rule.String(), "file-write*", w.closes(r))
		}
	}
	found := groupFound(w.policy.Places.Workspace, paths)
	w.deny("protected paths that were found in subdirectories", "file-write*", w.anyPath(w.policy.Places.Workspace, found.single, beneath))
	crowded, theirParents := w.crowdFilters(found.crowds)
	w.deny("protected paths that very many subdirectories have", "file-write*", crowded...)
	w.deny("those subdirectories cannot be moved away", "file-write-unlink", theirParents...)
	w.guards(writable)
	hidden := "file-read* file-write*"
	if w.policy.Isolation.AllUnixSockets || len(w.policy.Files.Sockets) > 0 {
		hidden += " network-outbound" // a socket in a hidden directory, such as gpg-agent's
	}
	keychains := &rules.FileRule{Effect: rules.HideStore, PathRule: rules.PathRule{
		Rule: rules.Builtin("the Keychain's files", ""), Pattern: rules.Pattern{Base: filepath.Join(w.policy.Places.Home, "Library", "Keychains")},
	}}
	hides := append(w.rules(rules.Effect.Hides), keychains)
	// These are many, and a profile has little room. Only a store's own tool can make one, and so spells it as usual.
	var awaited []filter
	for _, r := range w.policy.AwaitedRules() {
		isReopened := slices.ContainsFunc(readable, func(g *rules.FileRule) bool { return overlap(w.spelled(r.Pattern), w.spelled(g.Pattern)) })
		if !inWritable(r) && !isReopened {
			awaited = append(awaited, w.covers(r.Pattern, narrow))
			hides = slices.DeleteFunc(hides, func(h *rules.FileRule) bool { return h.Effect == r.Effect && h.Base == r.Base && len(h.Glob) == 0 })
		}
	}
	w.deny("credential stores that do not exist yet", hidden, awaited...)
	for _, r := range hides {
		var reopened []filter
		for _, grant := range readable {
			if r.Reopenable(grant) {
				reopened = append(reopened, w.reopened(r, grant))
			}
		}
		w.deny(r.Rule.String(), hidden, w.closes(r, reopened...))
		if inWritable(r) {
			guarded = append(guarded, r)
		}
	}
	w.allow("the loader aborts if it cannot read the root directory", "file-read*", named("literal", "/"))
	w.allow("a hidden directory can be seen to exist, and realpath looks at each one on the way to a re-opened path",
		"file-read-metadata", allOf(isDirectory, w.visibleDirectories(hides, readable)))
	w.deny("a clone is checked only at its top, so that of a directory would copy out the hidden files in it", "file-clone", isDirectory)
	for _, path := range w.run.Readable {
		w.allow("sbx's own helpers", "file-read*", w.covers(rules.Pattern{Base: path}, narrow))
	}
	w.pins(writable, guarded, found)
}

const (
	isDirectory filter = "(vnode-type DIRECTORY)"
	isLink      filter = "(vnode-type SYMLINK)"
)

// visibleDirectories matches the tops of what is hidden, and the ways to what is open beneath them.
func (w *writer) visibleDirectories(hides, readable []*rules.FileRule) filter {
	var filters []filter
	add := func(p rules.Pattern) {
		f := w.bounded("literal", w.run.Spell(p.Base))
		if len(p.Glob) > 0 {
			f = w.bounded("regex", regex(w.spelled(p), narrow, "$"))
		}
		if !slices.Contains(filters, f) {
			filters = append(filters, f)
		}
	}
	open := append([]string{w.policy.Places.Dir}, w.run.Readable...)
	var tops []string
	for _, r := range hides {
		add(r.Pattern)
		tops = append(tops, fold(r.Base))
		open = append(open, r.Except...)
	}
	for _, r := range readable {
		open = append(open, r.Base)
		for n := range len(r.Glob) {
			add(rules.Pattern{Base: r.Base, Glob: r.Glob[:n]})
		}
	}
	for _, dir := range open {
		for ; len(dir) > 1; dir = fspath.Parent(dir) {
			if folded := fold(dir); slices.ContainsFunc(tops, func(top string) bool { return fspath.Within(folded, top) }) {
				add(rules.Pattern{Base: dir})
			}
		}
	}
	return anyOf(filters...)
}
