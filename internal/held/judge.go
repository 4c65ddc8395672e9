package held

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/sweep"
	"sbx/internal/vouch"
	"sbx/profile"
)

// A judge decides which changes need nobody's yes.
type judge struct {
	*profile.Policy
	store Store
	repo  git.Repo
	// history is nil outside a repository.
	history *vouch.History
}

func newJudge(policy *profile.Policy) *judge {
	j := &judge{Policy: policy, store: Of(policy.Places)}
	if j.repo, _ = git.Find(policy.Places.Workspace); j.repo.GitDir != "" {
		j.history = vouch.Open(policy.Places, j.repo)
	}
	return j
}

func (j *judge) close() {
	if j.history != nil {
		j.history.Close()
	}
}

// passes reports whether a change may be made to the real file unasked.
func (j *judge) passes(c Change) bool {
	set := j.Files.Rules
	switch {
	case c.New.Kind == Link || c.Old.Kind == Link && c.New.Kind != Absent: // what a link leads to has not been protected so far
		return false
	case set.HeldRoot(c.Path) == "":
		return set.Access(c.Path) == rules.Writable && j.isOrdinary(c.Path)
	case isInGitDir(c.Path): // where the real file may have been a command's, in a repository of its making
		return false
	case j.role(c.Path).loosens(c) && !j.mirrorsOwn(c), j.store.loosensRemoved(j.role(c.Path), c):
		return false
	}
	return c.New.Kind == Absent || j.store.had(c.Path, c.New) || j.isInHistory(c)
}

// isOrdinary reports whether a command could have written the real file, with no sweep after it.
func (j *judge) isOrdinary(path string) bool {
	_, rest, _ := strings.Cut(path[len(j.Files.Rules.ProjectTop(path)):], "/"+rules.ClaudeDir+"/")
	return rest != "" && j.CheckWrite(path).Allowed() && !slices.ContainsFunc(strings.Split(rest, "/"), func(name string) bool {
		return name == ".git" || name == sweep.Modules || slices.Contains(git.Marks, name) || slices.Contains(rules.GitParts, name)
	})
}

// role also goes by the names whose links lead to path.
func (j *judge) role(path string) role {
	r := roleOf(path)
	if slices.ContainsFunc(j.Files.SettingsFiles, func(file string) bool { return fspath.RealPath(file) == path }) {
		r = max(r, knownSettings)
	}
	for _, rule := range j.Files.Rules.Protects(path) {
		r = max(r, roleOf(rule.Text+path[len(rule.Base):]))
	}
	return r
}

// CheckoutOf returns the top of a file's checkout, and its path from there. Both are "" if it is in none.
func CheckoutOf(path string) (top, rel string) {
	for dir := fspath.Parent(path); dir != "/" && !isInGitDir(path); dir = fspath.Parent(dir) {
		if fspath.Exists(fspath.Child(dir, ".git")) {
			return dir, path[len(dir)+1:]
		}
	}
	return "", ""
}

func checkoutOf(path string) string { _, rel := CheckoutOf(path); return rel }

// mirrorsOwn reports whether a change gives a new worktree or clone the settings that the user's own checkout has.
func (j *judge) mirrorsOwn(c Change) bool {
	rel := checkoutOf(c.Path)
	if c.Old.Kind != Absent || rel == "" || j.repo.Root == "" {
		return false
	}
	own, err := ReadReal(filepath.Join(j.repo.Root, rel))
	return err == nil && own.Version() == c.New.Version()
}

func (j *judge) isInHistory(c Change) bool {
	rel := checkoutOf(c.Path)
	// A command can make any directory a checkout, so the path from another must have a protected name of its own.
	isSamePlace := rel != "" && (filepath.Join(j.repo.Root, rel) == c.Path || roleOf(rel) != check)
	return j.history != nil && isSamePlace && j.history.Vouches(rel, j.item(c.New))
}

func (j *judge) item(f File) git.Item { return itemIn(j.history.Objects, f) }

// itemIn returns what git would record for f.
func itemIn(objects *git.Objects, f File) git.Item {
	if f.Kind == Absent {
		return git.Item{}
	}
	return git.Item{Mode: map[Kind]uint32{Plain: git.ModeFile, Program: git.ModeProgram, Link: git.ModeLink}[f.Kind], Object: objects.Name("blob", f.Data)}
}

// safeRemote judges a local path that the configuration at config gives as a remote.
func (j *judge) safeRemote(config, path string) bool {
	job := sweep.BehindGate(j.Policy)
	return !slices.ContainsFunc(append(slices.Clip(j.Files.Checkouts), j.Places.Workspace, fspath.Parent(fspath.Parent(config))), func(from string) bool { return !job.SafeRemote(from, path) })
}
