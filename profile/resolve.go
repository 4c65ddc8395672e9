package profile

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/gitdir"
)

// A builder turns the entries of Files into its Rules and Points.
type builder struct {
	*Policy
	env   Environ
	fs    resolver
	rules *RuleSet
	// wanted holds every entry that asks for write access, honoured or not. A
	// link beneath one of them may be the work of an earlier command.
	wanted *RuleSet
	// points are the paths at which access may change.
	points map[string]Setup
	// globs wait for the walk.
	globs []*FileRule
	// skipped are the grants that lead through a link which sbx will not follow.
	skipped []skippedGrant
	// gitDirs are those already protected.
	gitDirs map[string]bool
	// includes are the files of git's configuration that have been followed.
	includes map[include]bool
	// nested is set while a repository other than the working directories' own is being protected.
	nested bool
	// listed are the protected directories whose links have been looked at.
	listed map[string]bool
	// userGit is the configuration that holds in every repository, by directory.
	userGit map[string]gitdir.Config
}

type skippedGrant struct {
	rule *FileRule
	link string
}

// resolveFiles adds the defaults and looks at the file system.
func (p *Policy) resolveFiles(env Environ) error {
	b := &builder{
		Policy: p, env: env, fs: resolver{}, rules: NewRuleSet(), wanted: NewRuleSet(),
		points: map[string]Setup{"/": SetupNone}, gitDirs: map[string]bool{}, includes: map[include]bool{}, listed: map[string]bool{},
	}
	p.Files.Rules = b.rules
	b.addOwnPlaces()
	if p.Files.Disabled {
		b.add(GrantWrite, literal(Builtin("filesystem.disabled", ""), "/"))
	} else {
		b.addEntries()
	}
	b.guardCertificates()
	for _, m := range p.Credentials.MaskFiles {
		b.add(MaskFile, PathRule{m.Rule, m.File})
	}
	b.expandGlobs()
	for _, r := range p.Files.UnixSockets {
		target, links := b.fs.resolve(r.Base)
		if link := b.plantable(links); link != "" {
			b.noteLink(r.Rule, link, target)
			continue
		}
		p.Files.Sockets = append(p.Files.Sockets, Pattern{Base: target, Glob: r.Glob})
	}
	b.notePointlessGrants()
	return b.collectPoints()
}

func (b *builder) addEntries() {
	f := &b.Files
	repo, _ := gitdir.Find(b.Places.Workspace)
	grants := slices.Concat(b.defaultGrants(repo), f.WorkingDirs, f.AllowWrite)
	for _, r := range grants {
		r.Base, _ = b.fs.resolve(r.Base)
		b.wanted.add(&FileRule{PathRule: r, Effect: GrantWrite})
	}
	b.addAll(GrantWrite, grants)
	b.addAll(DenyWrite, f.DenyWrite)
	b.addAll(GrantRead, f.AllowRead)
	b.addAll(DenyRead, f.DenyRead)
	b.hideStores()
	b.hideAllButWork(grants)
	b.expandGlobs()
	b.protectAll(repo)
}

func literal(rule Rule, path string) PathRule {
	return PathRule{Rule: rule, Pattern: Pattern{Base: path}}
}

func (b *builder) addAll(effect Effect, rules []PathRule) {
	for _, r := range rules {
		b.add(effect, r)
	}
}

func (b *builder) add(effect Effect, r PathRule, except ...string) {
	b.follow(&FileRule{PathRule: r, Effect: effect, Except: except, Removable: b.nested})
}

// follow records rule at the place that its links lead to.
func (b *builder) follow(rule *FileRule) {
	r, effect := rule.PathRule, rule.Effect
	if effect.Grants() && isStream(r.Base) {
		return // always open, and following it would lead to sbx's own descriptor
	}
	target, links := b.fs.resolve(r.Base)
	rule.Base = target
	if effect.Grants() {
		if link := b.plantable(links); link != "" {
			b.skipped = append(b.skipped, skippedGrant{rule, link})
			return
		}
	}
	for _, link := range links {
		// The name that the rule was given by must go on leading to the same
		// place: visible for a grant, and not replaceable for a deny.
		onLink := DenyWrite
		if effect.Grants() {
			onLink = GrantRead
		} else if effect == Protect {
			onLink = Protect
		}
		b.rules.add(&FileRule{PathRule: literal(r.Rule, link), Effect: onLink})
		b.mark(link, SetupNone)
	}
	b.rules.add(rule)
	for _, path := range rule.Except {
		b.mark(path, SetupNone)
	}
	switch {
	case len(r.Glob) > 0:
		b.globs = append(b.globs, rule)
	case effect == GrantWrite && (strings.HasSuffix(r.Text, "/") || strings.HasSuffix(r.Text, "/**")):
		b.mark(target, SetupCreate)
	case effect.Grants():
		b.mark(target, SetupNone)
	default:
		b.mark(target, SetupReserve)
	}
}

func (b *builder) mark(path string, setup Setup) {
	b.points[path] = max(b.points[path], setup)
}

// plantable returns the first of the links that a sandboxed command could have made, or "".
func (b *builder) plantable(links []string) string {
	for _, link := range links {
		switch {
		case b.wanted.Granted(Parent(link)),
			runtime.GOOS == "darwin" && b.wanted.Granted(link), // where globs are live, it can make one that they match
			Within(link, Parent(b.Places.Temp)), Within(link, Parent(b.Places.Cache)),
			b.Places.wasWritable(link):
			return link
		}
	}
	return ""
}

func (b *builder) notice(hint, format string, args ...any) {
	b.Notices = append(b.Notices, Notice{Text: fmt.Sprintf(format, args...), Hint: hint})
}

func (b *builder) noteLink(rule Rule, link, target string) {
	b.notice("if that is where it should lead, name "+target+" itself",
		"ignoring %v: a sandboxed command could have made the link %s", rule, link)
}

// notePointlessGrants tells the user of entries that will not open what they name.
func (b *builder) notePointlessGrants() {
	for _, s := range b.skipped {
		access := b.rules.Access(s.rule.Base)
		if access == Hidden || access == ReadOnly && s.rule.Effect == GrantWrite {
			b.noteLink(s.rule.Rule, s.link, s.rule.Base)
		}
	}
	for _, r := range b.rules.All() {
		if r.Effect == GrantWrite && len(r.Glob) == 0 && b.points[r.Base] == SetupNone && r.Scope != ScopeBuiltin &&
			b.fs.kind(r.Base) == Absent && !b.rules.Granted(Parent(r.Base)) {
			b.Files.AbsentGrants = append(b.Files.AbsentGrants, r.PathRule)
		}
	}
	if d := b.rules.Read(b.Places.Dir); !d.Allowed() {
		b.notice(d.Hint, "the working directory is hidden (%v)", d.Rule)
	}
}
