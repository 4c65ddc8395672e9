package seatbelt

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/profile"
)

func (w *writer) spelled(p profile.Pattern) profile.Pattern {
	return profile.Pattern{Base: w.run.Spell(p.Base), Glob: p.Glob}
}

func (w *writer) covers(p profile.Pattern, r reach) filter { return w.match(w.spelled(p), r) }

// match is covers for a pattern that is spelled already.
func (w *writer) match(p profile.Pattern, r reach) filter {
	switch {
	case len(p.Glob) > 0:
		return w.bounded("regex", regex(p, r, beneath))
	case r == narrow || p.Base == "/":
		return w.bounded("subpath", p.Base)
	}
	// The expression also covers the creation of Base itself, which subpath is said to miss.
	return anyOf(w.bounded("subpath", p.Base), w.bounded("regex", regex(p, r, beneath)))
}

func (w *writer) closes(r *profile.FileRule, reopened ...filter) filter {
	for _, path := range r.Except {
		reopened = append(reopened, w.covers(profile.Pattern{Base: path}, narrow))
	}
	return w.covers(r.Pattern, wide).unless(reopened...)
}

// rules returns, once each, the rules with an effect that keep accepts.
func (w *writer) rules(keep func(profile.Effect) bool) (rules []*profile.FileRule) {
	type key struct {
		effect       profile.Effect
		repo         bool
		base, glob   string
		exceptedList string
	}
	seen := map[key]bool{}
	for _, r := range w.policy.Files.Rules.All() {
		k := key{r.Effect, r.Scope.IsRepo(), r.Base, strings.Join(r.Glob, "/"), strings.Join(r.Except, "\x00")}
		forLinux := r.Scope == profile.ScopeBuiltin && r.Base == "/dev/shm"
		if keep(r.Effect) && !seen[k] && !forLinux {
			seen[k] = true
			rules = append(rules, r)
		}
	}
	slices.SortStableFunc(rules, func(a, b *profile.FileRule) int { return profile.ComparePaths(a.Base, b.Base) })
	return rules
}

// files writes the grants first. Nothing re-opens a deny but the exceptions built into it.
func (w *writer) files() {
	writable := w.rules(func(e profile.Effect) bool { return e == profile.GrantWrite })
	readable := w.rules(func(e profile.Effect) bool { return e == profile.GrantRead })
	inWritable := func(r *profile.FileRule) bool {
		return slices.ContainsFunc(writable, func(g *profile.FileRule) bool { return overlap(w.spelled(r.Pattern), w.spelled(g.Pattern)) })
	}

	w.section("Files")
	w.always("readable by default", "allow file-read*")
	for _, r := range writable {
		w.allow(r.Rule.String(), "file-write*", w.covers(r.Pattern, narrow))
	}
	var guarded []*profile.FileRule
	var found []string
	for _, r := range w.rules(func(e profile.Effect) bool { return e == profile.DenyWrite || e == profile.Protect }) {
		switch {
		case !inWritable(r):
		case w.isFound(r):
			found = append(found, r.Base)
		default:
			guarded = append(guarded, r)
			w.deny(r.Rule.String(), "file-write*", w.closes(r))
		}
	}
	w.deny("protected paths that were found in subdirectories", "file-write*", w.anyPath(w.policy.Places.Workspace, found, beneath))
	w.guards(writable)
	hidden := "file-read* file-write*"
	if w.policy.Isolation.AllUnixSockets || len(w.policy.Files.Sockets) > 0 {
		hidden += " network-outbound" // a socket in a hidden directory, such as gpg-agent's
	}
	keychains := &profile.FileRule{Effect: profile.HideStore, PathRule: profile.PathRule{
		Rule: profile.Builtin("the Keychain's files", ""), Pattern: profile.Pattern{Base: filepath.Join(w.policy.Places.Home, "Library", "Keychains")},
	}}
	hides := append(w.rules(profile.Effect.Hides), keychains)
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
		w.allow("sbx's own helpers", "file-read*", w.covers(profile.Pattern{Base: path}, narrow))
	}
	w.pins(writable, guarded, found)
}

const (
	isDirectory filter = "(vnode-type DIRECTORY)"
	isLink      filter = "(vnode-type SYMLINK)"
)

// visibleDirectories matches the tops of what is hidden, and the ways to what is open beneath them.
func (w *writer) visibleDirectories(hides, readable []*profile.FileRule) filter {
	var filters []filter
	add := func(p profile.Pattern) {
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
			add(profile.Pattern{Base: r.Base, Glob: r.Glob[:n]})
		}
	}
	for _, dir := range open {
		for ; len(dir) > 1; dir = profile.Parent(dir) {
			if folded := fold(dir); slices.ContainsFunc(tops, func(top string) bool { return profile.Within(folded, top) }) {
				add(profile.Pattern{Base: dir})
			}
		}
	}
	return anyOf(filters...)
}
