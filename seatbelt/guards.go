package seatbelt

import (
	"path"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// guards closes by name what a [rules.Guard] does, in rules whose size does not depend on the tree.
func (w *writer) guards(writable []*rules.FileRule) {
	var halves, optional []string
	for _, part := range rules.OptionalGitParts {
		optional = append(optional, ".git/"+part)
	}
	names := rules.Names(rules.AtAnyDepth)
	for _, name := range names {
		if half := path.Dir(name); half != "." && !slices.Contains(halves, half) {
			halves = append(halves, half)
		}
	}
	for _, grant := range writable {
		if grant.Guard < rules.GuardRepos {
			continue
		}
		g := w.newGuard(grant, writable)
		linkless := []string{".git/hooks"}
		if grant.Guard == rules.GuardProjects {
			w.deny("protected names, at any depth outside dependency folders", "file-write*", g.names(names, beneath))
			linkless = append(linkless, halves...)
		}
		w.deny("a link here would put protected names somewhere else", "file-write-create", allOf(isLink, g.names(linkless, "$")))
		// "git clone" writes samples, "config" and ".git" files, and no rule can tell its repository from an older one.
		swept := []filter{named("regex", "^"+anyLevels+`/[^/]*\.sample$`)}
		for _, dir := range w.policy.Files.NoRepo {
			swept = append(swept, w.covers(rules.Pattern{Base: path.Join(dir, ".git")}, narrow))
		}
		w.deny("what arms a repository, at any depth; it can still be deleted", "file-write-create file-write-data file-write-mode",
			anyOf(g.names([]string{".git/hooks"}, "/"), g.names(optional, "$")).unless(swept...))
	}
}

// A guard writes the filters for one grant.
type guard struct {
	*writer
	grant rules.Pattern
	// open match where the guard does not hold.
	open []filter
}

func (w *writer) newGuard(grant *rules.FileRule, writable []*rules.FileRule) guard {
	g := guard{writer: w, grant: w.spelled(grant.Pattern)}
	for _, p := range grant.Lifted {
		g.open = append(g.open, w.covers(p, narrow))
	}
	for _, r := range writable {
		if r.Guard == rules.GuardNever && fspath.Within(r.Base, grant.Base) {
			g.open = append(g.open, w.covers(r.Pattern, narrow))
		}
	}
	return g
}

// names matches the paths in which one of the names, and then tail, comes before any dependency folder.
//
// An expression cannot say "no dependency folder so far". So this takes the
// paths that have none, and those that have one after the name. That also closes
// "vendor/x/.vscode/vendor", which the Policy leaves open.
func (g guard) names(names []string, tail string) filter {
	start := skip(g.grant) + anyLevels + "/"
	var folders []string
	for _, folder := range rules.DependencyFolders {
		folders = append(folders, globRegex(folder, narrow))
	}
	folder := either(folders) + beneath
	choices := wideNames(names)
	found := g.packed(start, choices, tail)
	if isFixed(g.grant) { // or else it is not known where the grant's own folders end
		found = found.unless(g.bounded("regex", start+folder))
		if tail != "$" {
			found = anyOf(found, g.packed(start, choices, anyLevels+"/"+folder))
		}
	}
	return allOf(g.match(g.grant, wide), found).unless(g.open...)
}
