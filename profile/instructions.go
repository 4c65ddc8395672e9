package profile

import (
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// ProjectDirs returns the directories in which a command can write the instructions that an agent loads.
func (p *Policy) ProjectDirs() (dirs []string) {
	for _, grant := range p.Files.Rules.All() {
		if grant.Guard == rules.GuardProjects {
			dirs = append(dirs, grant.Base)
		}
	}
	return dirs
}

// FindInstructions returns the files and links among the [rules.Instructions] in those, outside dependency folders.
// closed are the directories that it could not search, and in which an agent may still find a file by its name.
func (p *Policy) FindInstructions() (files, closed []string) {
	set := p.Files.Rules
	var globs []*rules.FileRule
	for _, dir := range p.ProjectDirs() {
		for _, name := range rules.Instructions {
			globs = append(globs, anywhereIn(dir, name))
		}
	}
	seen := map[string]bool{}
	var visit func(path string)
	visit = func(path string) {
		fs := fspath.Resolver{}
		target, links := fs.Resolve(path)
		if kind := fs.Kind(target); links != nil || kind == fspath.File {
			files = append(files, path)
		}
		if !seen[target] && fs.Kind(target) == fspath.Dir && set.Granted(target) && set.Read(target).Allowed() {
			seen[target] = true
			entries, err := fspath.List(target)
			if err != nil {
				closed = append(closed, target)
			}
			for _, e := range entries {
				if !rules.IsDependencyFolder(e.Name) && e.Name != ".git" {
					visit(fspath.Child(path, e.Name))
				}
			}
		}
	}
	for _, m := range p.searchProjects(set, globs) {
		if m.Kind == fspath.Dir && m.Derive {
			closed = append(closed, m.Path)
		} else {
			visit(strings.Join(append([]string{m.Path}, m.Rest...), "/"))
		}
	}
	return files, slices.Compact(closed)
}
