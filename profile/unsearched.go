package profile

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/rules"
)

// A checkout that the search at the start has not reached has its configuration and its links followed when something in it is to be written.

// unsearched returns what that will take, or nil if the search has seen everything.
func (b *builder) unsearched(searchStopped bool) *rules.Unsearched {
	if !searchStopped {
		return nil
	}
	u := &rules.Unsearched{Env: []string{"HOME=" + b.Places.Home, "PATH=" + b.env.Get("PATH"), "USER=" + b.env.Get("USER")}, UserGit: map[string]string{}}
	for file, config := range b.userGit {
		u.UserGit[file] = string(config.Bytes())
	}
	return u
}

// UnsearchedCheckouts returns those that path is in, given a test for a ".git" in a directory.
func UnsearchedCheckouts(set *rules.RuleSet, path string, hasDotGit func(dir string) bool) (checkouts []string) {
	for dir := fspath.Parent(path); dir != "/"; dir = fspath.Parent(dir) {
		if grant := set.UnsearchedIn(dir); grant != nil && grant.Base != dir && hasDotGit(dir) && len(set.At(dir+"/.git"))+len(set.At(dir+"/.git/hooks")) == 0 {
			checkouts = append(checkouts, dir)
		}
	}
	return checkouts
}

// FollowCheckout returns the rules that the search would have added for one of them, but for what a Guard closes anyway.
func FollowCheckout(set *rules.RuleSet, checkout string) *rules.RuleSet {
	grant, found := set.UnsearchedIn(checkout), rules.NewRuleSet()
	env := Environ(grant.Unsearched.Env)
	b := &builder{
		Policy: &Policy{Places: Places{Home: env.Get("HOME"), Dir: grant.Base, Workspace: grant.Base}},
		env:    env, fs: fspath.Resolver{}, rules: rules.NewRuleSet(set.All()...), wanted: rules.NewRuleSet(), points: fsplan.Marks{}, nested: true,
		gitDirs: map[string]bool{}, includes: map[include]bool{}, listed: map[string]bool{}, userGit: map[string]git.Config{},
	}
	for file, text := range grant.Unsearched.UserGit {
		b.userGit[file], _ = git.ParseConfig([]byte(text)) // sbx has written it
	}
	for _, lifted := range grant.Lifted {
		b.Files.Unprotect = append(b.Files.Unprotect, rules.PathRule{Pattern: lifted})
	}
	b.protectCheckout(checkout, "")
	entries, _ := fspath.ReadDir(checkout) // nor can a program outside
	for _, e := range entries {
		if rules.NamesFrom(e.Name(), rules.AtAnyDepth) != nil {
			b.protectExisting(checkout, e.Name())
		}
	}
	for _, r := range b.rules.All()[len(set.All()):] {
		isGits := slices.Contains(strings.Split(r.Base[min(len(grant.Base), len(r.Base)):], "/"), ".git") && slices.Contains(append(slices.Clip(rules.GitParts), ".git", "gitdir", "worktrees"), filepath.Base(r.Base))
		if !r.Effect.Grants() && !r.Effect.Hides() && !isGits && set.Access(r.Base) == rules.Writable {
			found.Add(r)
		}
	}
	return found
}

// ClosedBy returns the rule from [FollowCheckout] that covers path, or nil.
func ClosedBy(found *rules.RuleSet, path string) *rules.FileRule {
	for _, r := range found.All() {
		if fspath.Within(path, r.Base) && !slices.ContainsFunc(r.Except, func(lifted string) bool { return fspath.Within(path, lifted) }) {
			return r
		}
	}
	return nil
}

// decideUnsearched takes over a decision that allows a write.
func decideUnsearched(set *rules.RuleSet, path string, d Decision) Decision {
	for _, checkout := range UnsearchedCheckouts(set, path, func(dir string) bool { return fspath.Exists(dir + "/.git") }) {
		if r := ClosedBy(FollowCheckout(set, checkout), path); r != nil {
			return rules.NewRuleSet(append(slices.Clip(set.All()), r)...).Write(path)
		}
	}
	return d
}
