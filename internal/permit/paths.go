package permit

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"sbx/internal/permrule"
	"sbx/internal/shell"
	"sbx/profile"
)

// foldsCase is set where file systems usually ignore case, so that a refusal must too.
const foldsCase = runtime.GOOS == "darwin"

// A write to these is never approved by a rule: they configure tools that run outside the sandbox.
const (
	protectedDirs  = ".git .vscode .idea .zed .husky .cargo .devcontainer .yarn .mvn .claude .codex .gemini .cursor .opencode"
	protectedFiles = ".gitconfig .gitmodules .bashrc .bash_profile .bash_login .bash_aliases .bash_logout " +
		".zshrc .zprofile .zshenv .zlogin .zlogout .profile .envrc .npmrc .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs " +
		"bunfig.toml .bunfig.toml .bazelrc .bazelversion .bazeliskrc .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml " +
		"gradle-wrapper.properties maven-wrapper.properties .devcontainer.json .ripgreprc pyrightconfig.json .mcp.json .claude.json .sbx.json opencode.json opencode.jsonc"
)

// A target is a path under all its names: as given, then each link on the way, and last where it leads.
type target []string

func (j *Judge) target(dir, path string) target {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = j.Policy.Places.Home + path[1:]
	} else if !filepath.IsAbs(path) {
		path = dir + "/" + path // not Join, which would drop "link/.."
	}
	return append(target{filepath.Clean(path)}, profile.Route(path)...)
}

func (t target) given() string { return t[0] }
func (t target) real() string  { return t[len(t)-1] }

func (j *Judge) workingDirs() []string {
	dirs := []string{j.Policy.Places.Workspace}
	for _, r := range j.Policy.Files.WorkingDirs {
		dirs = append(dirs, profile.RealPath(r.Base))
	}
	return dirs
}

func (j *Judge) inWorkingDirs(t target) bool {
	return slices.ContainsFunc(j.workingDirs(), func(dir string) bool { return profile.Within(t.real(), dir) })
}

func (j *Judge) isProtected(t target) bool {
	return slices.ContainsFunc(t, func(path string) bool {
		if slices.ContainsFunc(j.Policy.Files.SettingsFiles, func(file string) bool { return path == file || path == profile.RealPath(file) }) {
			return true
		}
		// A workspace may itself lie in such a directory.
		if profile.Within(path, j.Policy.Places.Workspace) {
			path = path[len(j.Policy.Places.Workspace):]
		}
		path = strings.ReplaceAll(strings.ToLower(path), "/.claude/worktrees/", "/")
		return shell.OneOf(filepath.Base(path), protectedFiles) || strings.Contains(path+"/", "/.config/git/") ||
			slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return shell.OneOf(name, protectedDirs) })
	})
}

// pathRule returns the rule of a list, for Read or Edit, that covers t. An
// allow rule must cover the path both as given and as resolved.
func (j *Judge) pathRule(list permrule.List, kind Kind, t target) *profile.Rule {
	var patterns []pathPattern
	for _, r := range j.rules(list) {
		if r.Tool == string(kind) && r.Content != "" {
			patterns = append(patterns, j.pathPattern(r, list))
		}
	}
	if list == permrule.Allow {
		if covering(patterns, t.given()) == nil {
			return nil
		}
		return covering(patterns, t.real())
	}
	for _, path := range t {
		if r := covering(patterns, path); r != nil {
			return r
		}
	}
	return nil
}

// A pathPattern is a Read or Edit rule, anchored.
type pathPattern struct {
	permrule.Path
	rule profile.Rule
	// bases are the directories that glob is relative to. An empty glob is the base itself.
	bases []string
	glob  string
	fold  bool
}

func (j *Judge) pathPattern(r profile.PermissionRule, list permrule.List) pathPattern {
	places := j.Policy.Places
	p := pathPattern{Path: permrule.Rule{Tool: r.Tool, Content: r.Content}.Path(list), rule: r.Rule, fold: foldsCase && list != permrule.Allow}
	base := [...]string{permrule.Current: places.Workspace, permrule.Source: r.Anchor, permrule.Home: places.Home, permrule.Root: "/"}[p.Anchor]
	parts := strings.Split(p.Glob, "/")
	if p.AnyDepth {
		parts = slices.Insert(parts, 0, "**")
	}
	for len(parts) > 0 && (p.Escapes || !profile.IsGlob(parts[0])) {
		base, parts = filepath.Join(base, parts[0]), parts[1:]
	}
	p.glob = strings.NewReplacer(`\`, `\\`, `{`, `\{`, `}`, `\}`).Replace(strings.Join(parts, "/"))
	if list != permrule.Allow {
		p.bases = []string{base, profile.RealPath(base)}
	} else if !p.Escapes {
		p.bases = []string{base}
	}
	return p
}

// matches reports whether the pattern names path itself.
func (p pathPattern) matches(path string) bool {
	glob := p.glob
	if glob == "**" || strings.HasSuffix(glob, "/**") {
		glob += "/*" // as in gitignore, it is what the directory holds
	}
	return slices.ContainsFunc(p.bases, func(base string) bool {
		path, glob := path, glob
		if p.fold {
			path, base, glob = strings.ToLower(path), strings.ToLower(base), strings.ToLower(glob)
		}
		if !profile.Within(path, base) || (path == base) != (glob == "") {
			return false
		}
		rest := strings.TrimPrefix(path[len(base):], "/")
		matched, _ := doublestar.Match(glob, rest) // an unusable pattern is only a name
		return matched || rest == glob || strings.HasSuffix("/"+rest, "/"+p.Glob) && p.AnyDepth
	})
}

// covering goes down to path as gitignore does: a directory that is matched stays so, whatever "!" says of its contents.
func covering(patterns []pathPattern, path string) *profile.Rule {
	for end := 1; end <= len(path) && len(patterns) > 0; end++ {
		if end > 1 && end < len(path) && path[end] != '/' {
			continue
		}
		for i, p := range patterns {
			carves := func(later pathPattern) bool {
				return later.Negated && p.Anchor == permrule.Current && later.Anchor == permrule.Current &&
					later.rule.File == p.rule.File && later.matches(path[:end])
			}
			if !p.Negated && p.matches(path[:end]) && !slices.ContainsFunc(patterns[i+1:], carves) {
				return &patterns[i].rule
			}
		}
	}
	return nil
}
