// Package rules decides about paths. It has the patterns, the sets of rules made
// from them, and the one table of protected names. Enforcement, reports and
// explanations all ask it, so they cannot disagree.
package rules

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"sync/atomic"

	"sbx/internal/fspath"
	"sbx/internal/text"
)

// An Effect is what a FileRule does to the paths that it covers.
type Effect uint8

// The effects.
const (
	GrantWrite Effect = iota
	DenyWrite
	// Protect is a DenyWrite that sbx adds, and that a trusted setting can lift.
	Protect
	GrantRead
	// DenyRead refuses writes too.
	DenyRead
	// HideStore is a DenyRead that sbx adds. A GrantRead of the same path
	// re-opens it, but none from a repository's settings does.
	HideStore
	// Seal is a DenyRead that nothing re-opens.
	Seal
	// MaskFile is a Seal on one file, in whose place a back end may show a harmless copy.
	MaskFile
)

// Hides reports whether the effect refuses reads.
func (e Effect) Hides() bool { return e >= DenyRead }

// Grants reports whether the effect allows something.
func (e Effect) Grants() bool { return e == GrantWrite || e == GrantRead }

// A FileRule is a PathRule whose Base crosses no link.
type FileRule struct {
	PathRule
	Effect Effect
	// Except lists paths that the rule leaves alone, with all beneath them.
	Except []string
	// Derived marks a rule for a place that a glob led to, which no entry spells out.
	Derived bool
	// Removable marks a Protect of a nested repository or another worktree. Where
	// names can be guarded without a mount, the command may delete those.
	Removable bool
	// Guard is what a GrantWrite leaves closed, but for what Lifted covers.
	Guard  Guard
	Lifted []Pattern
	// Coverage is set beside a Guard.
	Coverage Coverage
	// Layer marks a GrantWrite whose writes go to a layer of the workspace's own, not to the host's files.
	Layer bool
}

func (r *FileRule) excepts(path string) bool {
	return slices.ContainsFunc(r.Except, func(e string) bool { return fspath.Within(path, e) })
}

// Yields reports whether a rule that hides gives way to a grant where both
// match equally deep in the tree. A grant that matches deeper wins if
// [FileRule.Reopenable].
func (r *FileRule) Yields(grant *FileRule) bool {
	return r.Effect == HideStore || len(r.Glob) > 0 && len(grant.Glob) == 0
}

// Reopenable reports whether grant can re-open any of what r hides.
func (r *FileRule) Reopenable(grant *FileRule) bool {
	if grant.Scope.IsRepo() { // its entries were checked against the denies as written
		return r.Effect == DenyRead && (!r.Derived || r.Scope.IsRepo())
	}
	return r.Effect == DenyRead || r.Effect == HideStore
}

// A RuleSet decides about real paths: clean, absolute and free of links. It
// never looks at the file system, and does not change once its Policy is loaded.
type RuleSet struct {
	rules []*FileRule
	// byBase has the rules with no Glob, and globs the rest. It is nil if there are none.
	byBase map[string][]*FileRule
	globs  *tree
	// recent is nil unless there are many globs.
	recent *recentHits
	// outline is made when it is first needed, which for most sets is never.
	outline atomic.Pointer[outline]
}

// NewRuleSet returns a set of the rules.
func NewRuleSet(rules ...*FileRule) *RuleSet {
	s := &RuleSet{rules: make([]*FileRule, 0, len(rules)), byBase: make(map[string][]*FileRule, len(rules))}
	for _, r := range rules {
		s.Add(r)
	}
	return s
}

// Without returns a new set, of the rules that drop does not pick.
func (s *RuleSet) Without(drop func(*FileRule) bool) *RuleSet {
	return NewRuleSet(slices.DeleteFunc(slices.Clone(s.All()), drop)...)
}

// At returns the rules that name path with no glob.
func (s *RuleSet) At(path string) []*FileRule { return s.byBase[path] }

// Add is for whoever builds the set.
func (s *RuleSet) Add(r *FileRule) {
	s.rules = append(s.rules, r)
	if s.outline.Store(nil); len(r.Glob) > 0 {
		if made(&s.globs).add(r, r.Pattern); len(s.globs.passing) == manyGlobs {
			s.recent = &recentHits{seed: maphash.MakeSeed()}
		}
	} else {
		s.byBase[r.Base] = append(s.byBase[r.Base], r)
	}
}

// All returns the rules.
func (s *RuleSet) All() []*FileRule { return s.rules }

// covering yields the rules that cover path, deepest Base first, each with the depth of its match.
func (s *RuleSet) covering(path string) iter.Seq2[*FileRule, int] {
	return func(yield func(*FileRule, int) bool) {
		hits := s.recent.hits(s.globs, path)
		for base := path; ; base = fspath.Parent(base) {
			for _, r := range s.byBase[base] {
				if !r.excepts(path) && !r.spares(base) && !yield(r, len(base)) {
					return
				}
			}
			for _, h := range hits {
				if h.rule.Base == base && !h.rule.excepts(path) && !yield(h.rule, h.depth) {
					return
				}
			}
			if base == "/" {
				return
			}
		}
	}
}

// Read decides about reading: of the rules that cover path, the narrowest wins.
func (s *RuleSet) Read(path string) Decision {
	d := Decision{Verdict: Allow, Rule: Builtin("readable by default", "")}
	for r, depth := range s.covering(path) {
		if !r.Effect.Hides() {
			continue
		}
		grant := s.reopening(path, r, depth)
		if grant == nil {
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: s.readHint(path, r, depth)}
		}
		d.Rule = grant.Rule
	}
	return d
}

func (s *RuleSet) reopening(path string, hide *FileRule, hideDepth int) *FileRule {
	for r, depth := range s.covering(path) {
		if r.Effect == GrantRead && hide.Reopenable(r) && (depth > hideDepth || depth == hideDepth && hide.Yields(r)) {
			return r
		}
	}
	return nil
}

func (s *RuleSet) readHint(path string, r *FileRule, depth int) string {
	switch {
	case secretHint(r.Rule) != "":
		return secretHint(r.Rule)
	case r.Effect == Seal:
		return "no setting opens it"
	case r.Effect == MaskFile:
		return "on Linux the command sees a copy with placeholders for the secrets"
	case depth == len(path) && !r.Yields(&FileRule{}): // not even to a grant of exactly this path
		return "remove that entry to open it"
	}
	return cmp.Or(s.SecretHint(path), "allow it with --allow-read "+text.Quote(path))
}

// Write decides about writing and creating: some rule must grant it, and none deny it.
// Only the file system can tell a git directory, so [Policy.CheckWrite] adds [RuleSet.GuardedGitPart].
func (s *RuleSet) Write(path string) Decision {
	if d := s.Read(path); !d.Allowed() {
		d.Hint = cmp.Or(secretHint(d.Rule), "a hidden path cannot be written either")
		return d
	}
	if fspath.Within(path, "/dev/pts") || fspath.Parent(path) == "/dev" && slices.Contains(Devices, path[len("/dev/"):]) {
		return Decision{Verdict: Allow, Rule: Builtin("a standard device", "")}
	}
	grant := s.granted(path)
	for r := range s.covering(path) {
		switch {
		case r.Effect == DenyWrite && r.Scope == ScopeBuiltin:
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: "no setting opens it"}
		case r.Effect == DenyWrite:
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: "remove that entry to open it"}
		case r.Effect == Protect:
			hint := "lift it with --unprotect " + text.Quote(r.Base)
			if grant == nil {
				hint += " --allow-write " + text.Quote(path)
			}
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: hint}
		}
	}
	if grant == nil {
		hint := "allow it with --allow-write " + text.Quote(path)
		if fspath.Parent(path) == "/tmp" {
			hint = "use $TMPDIR, or " + hint
		}
		return Decision{Verdict: Deny, Rule: Builtin("not in allowWrite", ""), Hint: hint}
	}
	if name := s.protectedName(path); name != "" {
		return s.Guarded(name)
	}
	return Decision{Verdict: Allow, Rule: grant.Rule}
}

// Devices are the entries of /dev that every command can use.
var Devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

// Granted reports whether some rule makes path writable, be it denied by another or not.
func (s *RuleSet) Granted(path string) bool { return s.granted(path) != nil }

// granted returns a rule that makes path writable unless another denies it, or nil.
func (s *RuleSet) granted(path string) *FileRule {
	for r := range s.covering(path) {
		if r.Effect == GrantWrite {
			return r
		}
	}
	return nil
}

// An Access is what the command may do at a path.
type Access uint8

// The kinds of access.
const (
	ReadOnly Access = iota
	Writable
	Hidden
)

// Access sums up Read and Write.
func (s *RuleSet) Access(path string) Access {
	access, denied := ReadOnly, false
	for r, depth := range s.covering(path) {
		switch {
		case r.Effect.Hides() && s.reopening(path, r, depth) == nil:
			return Hidden
		case r.Effect == DenyWrite || r.Effect == Protect:
			access, denied = ReadOnly, true
		case r.Effect == GrantWrite && !denied:
			access = Writable
		}
	}
	if access == Writable && s.protectedName(path) != "" {
		return ReadOnly
	}
	return access
}
