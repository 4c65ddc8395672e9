package permit

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/permrule"
	"sbx/internal/rules"
	"sbx/profile"
)

// decideFile judges a tool that reads or edits one path.
func (j *Judge) decideFile(c Call) Decision {
	misled := j.vet(c)
	t := j.target(j.Policy.Places.Dir, c.Subject)
	own := slices.ContainsFunc(j.AgentFiles, func(p rules.Pattern) bool { return p.Covers(t.real()) })
	d := j.decidePath(c, t, own)
	if d.Verdict != profile.Deny && misled != nil {
		return builtin(profile.Deny, misled.Error(), "")
	} else if d.Verdict == profile.Deny || own || c.Tool != "Grep" && c.Tool != "Glob" {
		return d
	}
	return j.narrowSearch(c, t, d)
}

// vet gives [Judge.Vet] the path with and without its "..", since agents differ in that.
func (j *Judge) vet(c Call) (err error) {
	if j.Vet == nil || strings.Contains(c.Subject, "\x00") { // no tool could open it
		return nil
	}
	path := j.spelled(j.Policy.Places.Dir, c.Subject)
	for _, path := range slices.Compact([]string{path, filepath.Clean(path)}) {
		err = cmp.Or(err, j.Vet(path, c.Kind() == Edit))
	}
	return err
}

// decidePath leaves aside what lies beneath the path. own says that it is one of the agent's own files.
func (j *Judge) decidePath(c Call, t target, own bool) Decision {
	kind := c.Kind()
	by := func(list permrule.List) *profile.Rule {
		r := cmp.Or(j.whole(list, c), j.pathRule(list, kind, t))
		if r == nil && list != permrule.Allow { // Claude Code never matches Write(path), but its author meant it to
			r = j.pathRule(list, Kind(c.Tool), t)
		}
		return r
	}
	if r := by(permrule.Deny); r != nil {
		return byRule(profile.Deny, r, "")
	}
	if r := j.pathRule(permrule.Deny, Read, t); r != nil {
		return byRule(profile.Deny, r, "")
	}
	objection, objects := j.refuseFile(c, t)
	if objects && !own && objection.Verdict == profile.Deny {
		return objection
	}
	switch r := by(permrule.Ask); {
	case kind == Edit && j.Mode == Plan && !own:
		return builtin(profile.Deny, "the plan mode allows no edits", "")
	case objects && !own:
		return objection
	case r != nil:
		return byRule(profile.Ask, r, "")
	case own:
		return builtin(profile.Allow, "the agent's own file", "")
	case fspath.Within(t.given(), "/net"):
		return builtin(profile.Ask, "a path under /net reaches the network", "")
	case kind == Edit && j.isProtected(t):
		return j.fallBack(c, builtin(profile.Ask, "a protected path", ""))
	}
	switch r := by(permrule.Allow); {
	case r != nil:
		return byRule(profile.Allow, r, "")
	case !j.inWorkingDirs(t):
		return j.fallBack(c, unsettled("it is outside the working directories", ""))
	case kind == Read:
		return builtin(profile.Allow, "a read in a working directory", "")
	case j.Mode == AcceptEdits || j.Mode == Auto:
		return builtin(profile.Allow, "the "+string(j.Mode)+" mode allows edits in a working directory", "")
	}
	return j.fallBack(c, unsettled(noRule, ""))
}

// refuseFile holds an agent's own tool, which runs outside the sandbox, to the sandbox's rules.
// Where those protect the path, or ask about it, the verdict is Ask.
func (j *Judge) refuseFile(c Call, t target) (question Decision, objects bool) {
	if strings.Contains(c.Subject, "\x00") {
		return builtin(profile.Deny, "the path holds a NUL", ""), true
	}
	if _, err := os.Stat(t.given()); errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG) {
		return builtin(profile.Deny, "the path cannot be resolved", ""), true
	}
	// The sandbox has a /proc of its own. Out here "self" is the agent, with its keys and its root.
	if slices.ContainsFunc(t, func(path string) bool {
		rest, inProc := strings.CutPrefix(path, "/proc/")
		return inProc && (strings.IndexAny(rest, "0123456789") == 0 || strings.HasPrefix(rest, "self") || strings.HasPrefix(rest, "thread-self"))
	}) || fspath.Within(t.given(), "/dev/fd") {
		return builtin(profile.Deny, "a process outside the sandbox", ""), true
	}
	if slices.ContainsFunc(t, isOpaque) {
		return builtin(profile.Deny, "the path does not say which file it is", ""), true
	}
	policy, check := j.withoutPathRules(), (*profile.Policy).CheckRead
	if c.Kind() == Edit {
		check = (*profile.Policy).CheckWrite
	}
	// Agents differ in whether "link/.." is shortened before or after the link is followed.
	for _, path := range []string{cmp.Or(c.Subject, "."), t.given()} {
		spelt := j.target(j.Policy.Places.Dir, path)
		if !slices.Contains(fspath.Route(spelt.given()), spelt.real()) {
			path = spelt.real()
		}
		for _, path := range append([]string{path}, j.respellings(spelt.real())...) {
			d := check(policy, path)
			if d.Allowed() || c.Kind() == Edit && isOnlyReserved(policy, d, j.target(j.Policy.Places.Dir, path).real()) {
				continue
			} else if !check(policy.AfterYes(), path).Allowed() {
				return Decision{Decision: d}, true
			}
			question, objects = j.askPerson(c, d, spelt.real()), true
		}
	}
	if c.Kind() == Read {
		return question, objects
	}
	if info, err := os.Lstat(t.given()); err == nil && info.Mode()&os.ModeSymlink != 0 {
		return builtin(profile.Deny, "it is a link; edit "+t.real()+" itself", ""), true
	}
	if by := j.Policy.Permissions.NoWritesOutside; by != nil && !j.inWorkingDirs(t) {
		return byRule(profile.Deny, by, ""), true
	}
	return question, objects
}

// isOnlyReserved reports whether an ordinary file is closed only since the workspace's ".claude" is absent or empty.
// One rule then stands for all the protected names in it, which spares the sandbox mounts, and is no reason to stop an agent's tool.
func isOnlyReserved(policy *profile.Policy, closed profile.Decision, path string) bool {
	places := policy.Places
	dir := fspath.Child(places.Workspace, rules.ClaudeDir)
	// The one rule also stands for a core.hooksPath that names the directory, and git's hooks have no extension.
	if closed.Rule.Key != rules.ProtectedPath || !fspath.Within(fspath.Parent(path), dir) || !strings.Contains(path[len(dir):], ".") ||
		places.Workspace == places.Home || dir == fspath.RealPath(places.ClaudeConfig) || fspath.Exists(dir) && !fspath.IsEmptyDir(dir) {
		return false
	}
	once := *policy
	once.Files.Rules = policy.Files.Rules.Without(func(r *rules.FileRule) bool {
		return r.Effect == rules.Protect && r.Base == dir && r.Text == rules.ClaudeDir
	})
	return once.CheckWrite(path).Allowed()
}

// askPerson is the question about a path that is closed until a person says yes. No mode and no allow rule answers it.
func (j *Judge) askPerson(c Call, closed profile.Decision, path string) Decision {
	by := closed.Rule
	if by.Key == rules.ProtectedPath && by.Reason == "" {
		by.Reason = "programs outside the sandbox run, or obey, what is written there"
	}
	d := byRule(profile.Ask, &by, path)
	d.Personal, d.Lasting = true, closed.Hint
	d.Droppable = c.Kind() == Edit && (j.Mode == Bypass || j.Mode == Auto) && slices.ContainsFunc(j.target(j.Policy.Places.Dir, c.Subject), permrule.DropsQuestion)
	return d
}

// withoutPathRules returns the policy less what Read and Edit denies added to
// it. They have been tried already, and the sandbox heeds only some of their "!".
func (j *Judge) withoutPathRules() *profile.Policy {
	policy := *j.Policy
	policy.Files.Rules = policy.Files.Rules.Without(func(r *rules.FileRule) bool { return r.Key == profile.DenyRule })
	return &policy
}
