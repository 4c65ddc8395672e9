package profile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// A Guard closes protected names at any depth, but not what a link with such a name leads to, nor a script that
// a repository's configuration names. Those can be anywhere, so the search must be finished before anything is
// written. That takes a look at every directory, which a command that only reads is spared.

// repoDepth is how far below an allowWrite directory the rest of the search goes. One may be a whole home or cache.
const repoDepth = 3

// Searched returns p with the rules that its search lacks for that coverage, or p itself if there are none.
func (p *Policy) Searched(want rules.Coverage) (*Policy, error) {
	searched, found, err := p.finishSearch(want)
	if err != nil || !found {
		return p, err
	}
	return searched, nil
}

// searchAtLoad finishes the search now if it has found something before.
// What it finds then stays in force between commands, and held changes to that stay in sight.
func (p *Policy) searchAtLoad() error {
	if p.Files.Rules.Coverage() != rules.CoversTop || p.forCalls || !fspath.Exists(p.foundMark()) {
		return nil
	}
	searched, _, err := p.finishSearch(rules.CoversUnguarded)
	if err == nil {
		*p = *searched
	}
	return err
}

// foundMark exists while the rest of the search finds something in this workspace. Without it, that is only found later.
func (p *Policy) foundMark() string {
	return filepath.Join(p.Places.State, "found-1", fmt.Sprintf("%x", sha256.Sum256([]byte(p.Places.Workspace))))
}

// resume returns a builder that adds to the rules, in a copy of p.
func (p *Policy) resume(known []*rules.FileRule) *builder {
	q := *p
	q.Notices, q.Files.Checkouts, q.remarks = slices.Clip(p.Notices), slices.Clip(p.Files.Checkouts), maps.Clone(p.remarks)
	return q.newBuilder(maps.Clone(p.seen), known...)
}

// withNested returns p with the rules that [Options.SearchLater] has left out.
func (p *Policy) withNested() *Policy {
	known := slices.Clone(p.Files.Rules.All())
	for i, r := range known {
		if r.Effect == rules.GrantWrite {
			known[i] = new(*r) // its Guard may change
		}
	}
	b := p.resume(known)
	for _, point := range p.Files.Points {
		b.points.Add(point.Path, point.Setup)
	}
	b.Files.Rules, b.seen, b.searchLater = b.rules, b.fs, false
	working := b.workingDirs()
	b.setGuards(working, b.searchNested(working))
	b.closeUnreachable()
	return b.Policy
}

func (p *Policy) finishSearch(want rules.Coverage) (_ *Policy, found bool, err error) {
	old := p.Files.Rules
	if old.Coverage() <= want {
		return p, false, nil
	}
	b := p.resume(old.All())
	q := b.Policy
	leadOut := b.searchRest(want)
	b.closeUnreachable()

	set, marks := rules.NewRuleSet(), fsplan.Marks{}
	for _, r := range old.All() {
		if r.Coverage > want {
			finished := *r
			finished.Coverage, r = want, &finished
		}
		set.Add(r)
	}
	for _, point := range p.Files.Points {
		marks.Add(point.Path, point.Setup)
	}
	for _, r := range b.rules.All()[len(old.All()):] {
		isKnown := slices.ContainsFunc(set.At(r.Base), func(r *rules.FileRule) bool { return r.Effect == rules.Protect })
		if !isKnown && old.Granted(r.Base) && (want == rules.CoversAll || leadOut[r] || b.isBeyondGuards(old, r.Base)) {
			set.Add(r)
			for _, path := range append(slices.Clip(r.Except), r.Base) {
				marks.Add(path, b.points[path])
			}
			found = true
		}
	}
	if want == rules.CoversUnguarded {
		q.Files.Checkouts = p.Files.Checkouts // a Guard sees to the others
		p.markFound(found)
	}
	q.Files.Rules, q.seen = set, b.fs
	if found {
		q.Files.Points, err = b.pointsOf(marks, set)
	}
	return q, found, err
}

func (p *Policy) markFound(found bool) {
	switch mark := p.foundMark(); {
	case found == fspath.Exists(mark):
	case !found:
		_ = os.Remove(mark)
	case os.MkdirAll(filepath.Dir(mark), 0o700) == nil:
		_ = os.WriteFile(mark, nil, 0o600)
	}
}

// isBeyondGuards reports whether path needs a rule although the Guards hold. A link does, since it leads elsewhere once its parent has moved.
func (b *builder) isBeyondGuards(set *rules.RuleSet, path string) bool {
	isGits := strings.Contains(path+"/", "/.git/") && slices.Contains(append(slices.Clip(rules.GitParts), ".git", "gitdir", "worktrees"), filepath.Base(path))
	return b.fs.Kind(path) == fspath.Link || !isGits && set.Access(path) == rules.Writable
}

// searchRest protects all the checkouts and names beneath the grants that have less than the wanted coverage. It returns
// the rules of the checkouts that name something outside themselves. Those are needed so that no command can hide such a one from the next search.
func (b *builder) searchRest(want rules.Coverage) (leadOut map[*rules.FileRule]bool) {
	leadOut = map[*rules.FileRule]bool{}
	var globs []*rules.FileRule
	for _, grant := range b.rules.All() {
		switch {
		case grant.Coverage <= want:
		case grant.Guard == rules.GuardProjects:
			globs = append(globs, anywhereIn(grant.Base, ".git"))
			for _, name := range rules.FirstNames(rules.AtAnyDepth) {
				globs = append(globs, anywhereIn(grant.Base, name))
			}
		default:
			for depth := range repoDepth {
				globs = append(globs, globIn(grant.Base, strings.Repeat("*/", depth+1)+".git"))
			}
		}
	}
	for _, m := range b.searchProjects(b.rules, globs) {
		dir, name := fspath.Parent(m.Path), filepath.Base(m.Path)
		switch {
		case m.Derive && m.Kind == fspath.Dir:
			if couldBeOpened(m.Path) {
				b.protect(m.Path) // an earlier command may have closed it to blind this search
			}
		case len(m.Rest) > 0: // a link on the way, which leads to no part of this tree
		case name != ".git":
			b.protectExisting(dir, name)
		case !slices.Contains(b.Files.Checkouts, dir):
			before := len(b.rules.All())
			b.asNested(func() { b.protectCheckout(dir, "") })
			added := b.rules.All()[before:]
			isOutside := func(r *rules.FileRule) bool {
				return !fspath.Within(r.Base, dir) && rules.GitDirAbove(r.Base) == "" && b.rules.Granted(r.Base)
			}
			if slices.ContainsFunc(added, isOutside) {
				for _, r := range added {
					leadOut[r] = true
				}
			}
		}
	}
	return leadOut
}

func anywhereIn(dir, name string) *rules.FileRule { return globIn(dir, "**/"+name) }

func globIn(dir, glob string) *rules.FileRule {
	return &rules.FileRule{PathRule: rules.PathRule{Pattern: rules.Pattern{Base: dir, Glob: strings.Split(glob, "/")}}, Effect: rules.Protect}
}

// searchProjects matches the globs in the directories that a command can write to, but for dependency folders.
func (p *Policy) searchProjects(set *rules.RuleSet, globs []*rules.FileRule) []rules.Match {
	search := rules.Search{Skips: func(dir string) bool {
		name := filepath.Base(dir)
		isPassed := name == ".git" || rules.IsDependencyFolder(name) || set.Access(dir) != rules.Writable
		return isPassed && !slices.ContainsFunc(globs, func(r *rules.FileRule) bool { return fspath.Within(r.Base, dir) })
	}}
	if p.Places.State != "" { // init has only the rules
		search.Records = filepath.Join(p.Places.State, listingsDir)
	}
	return search.Walk(globs...)
}

// couldBeOpened reports whether the user may change the mode of a directory that could not be listed, or of one above it.
func couldBeOpened(dir string) bool {
	info, err := inputs.Lstat(dir)
	return errors.Is(err, fs.ErrPermission) || err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// decideUnsearched takes over a decision that allows a write.
func (p *Policy) decideUnsearched(path string, d Decision) Decision {
	if !p.Files.Rules.AwaitsSearch(path) {
		return d
	}
	searched, err := p.Searched(rules.CoversUnguarded)
	if err != nil {
		return Decision{Verdict: Deny, Rule: rules.Builtin(err.Error(), "")}
	} else if closed := searched.Files.Rules.Write(path); !closed.Allowed() {
		return closed
	}
	return d
}
