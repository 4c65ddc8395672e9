package profile

import (
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// An agent loads its instructions by itself, outside the sandbox, and sends them to the model. A command may
// edit them, but a link in their place would have the agent read what the command cannot.

// Discloses returns the links by which path leads to something that a command cannot read, or nil.
// The kernel's files count, since they show each reader its own secrets.
func (p *Policy) Discloses(path string) []string {
	target, links := fspath.Resolver{}.Resolve(path)
	if target == "/dev/null" || !fspath.Within(target, "/proc") && !fspath.Within(target, "/dev") &&
		!slices.ContainsFunc(links, func(link string) bool { return fspath.Within(link, "/proc") }) && p.CheckRead(path).Allowed() {
		return nil
	}
	return links
}

// DisclosingInstructions returns [Policy.Discloses] for each such file in the working directories, outside dependency folders.
// closed are the directories that it could not search, and in which an agent may still find a file by its name.
func (p *Policy) DisclosingInstructions() (routes [][]string, closed []string) {
	set := p.Files.Rules
	var globs []*rules.FileRule
	for _, grant := range set.All() {
		for i := 0; grant.Guard == rules.GuardProjects && i < len(rules.Instructions); i++ {
			globs = append(globs, anywhereIn(grant.Base, rules.Instructions[i]))
		}
	}
	seen := map[string]bool{}
	var visit func(path string)
	visit = func(path string) {
		fs := fspath.Resolver{}
		target, _ := fs.Resolve(path)
		if links := p.Discloses(path); links != nil {
			routes = append(routes, links)
		} else if !seen[target] && fs.Kind(target) == fspath.Dir && set.Granted(target) {
			seen[target] = true
			entries, err := fspath.List(target)
			if err != nil {
				closed = append(closed, target)
			}
			for _, e := range entries {
				if e.Kind != fspath.File && !rules.IsDependencyFolder(e.Name) && e.Name != ".git" {
					visit(fspath.Child(path, e.Name))
				}
			}
		}
	}
	for _, m := range p.searchProjects(set, globs) {
		if m.Kind == fspath.Dir && m.Derive {
			closed = append(closed, m.Path)
		} else if m.Kind == fspath.Link || m.Kind == fspath.Dir {
			visit(strings.Join(append([]string{m.Path}, m.Rest...), "/"))
		}
	}
	return routes, slices.Compact(closed)
}
