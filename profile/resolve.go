package profile

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// A builder turns the entries of Files into its Rules and Points.
type builder struct {
	*Policy
	env   Environ
	fs    fspath.Resolver
	rules *rules.RuleSet
	// wanted holds every entry that asks for write access, honoured or not. A
	// link beneath one of them may be the work of an earlier command.
	wanted *rules.RuleSet
	// points are the paths at which access may change.
	points fsplan.Marks
	// globs wait for the walk.
	globs []*rules.FileRule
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
	userGit map[string]git.Config
}

type skippedGrant struct {
	rule *rules.FileRule
	link string
}

// usualPaths is about how many the defaults come to. Growing a map to that takes a tenth of a load.
const usualPaths = 400

func (p *Policy) newBuilder(fs fspath.Resolver, known ...*rules.FileRule) *builder {
	return &builder{
		Policy: p, env: p.env, fs: fs, rules: rules.NewRuleSet(known...), wanted: rules.NewRuleSet(),
		points: make(fsplan.Marks, usualPaths), gitDirs: map[string]bool{}, includes: map[include]bool{}, listed: map[string]bool{},
	}
}

// resolveFiles adds the defaults and looks at the file system.
func (p *Policy) resolveFiles(env Environ) (err error) {
	p.env = env
	b := p.newBuilder(make(fspath.Resolver, usualPaths))
	p.Files.Rules, p.seen = b.rules, b.fs
	p.maskTokens()
	if p.Network.forAgent {
		p.followAgent()
	}
	b.points.Add("/", fsplan.SetupNone)
	b.addOwnPlaces()
	if p.Files.Disabled {
		b.add(rules.GrantWrite, rules.Literal(rules.Builtin("filesystem.disabled", ""), "/"))
	} else {
		b.addEntries()
	}
	b.guardCertificates()
	for _, m := range p.Credentials.MaskFiles {
		b.add(rules.MaskFile, rules.PathRule{Rule: m.Rule, Pattern: m.File})
	}
	b.expandGlobs()
	for _, r := range p.Files.UnixSockets {
		target, links := b.fs.Resolve(r.Base)
		if link := b.plantable(links); link != "" {
			b.noteLink(r.Rule, link, target)
			continue
		}
		p.Files.Sockets = append(p.Files.Sockets, rules.Pattern{Base: target, Glob: r.Glob})
	}
	b.thawHidden()
	b.notePointlessGrants()
	b.closeUnreachable()
	if p.Files.Points, err = b.pointsOf(b.points, b.rules); err != nil {
		return err
	}
	return p.searchAtLoad()
}

func (b *builder) pointsOf(marks fsplan.Marks, set *rules.RuleSet) ([]fsplan.Point, error) {
	points, err := marks.Points(set, b.fs, b.Places.Dir)
	if err != nil {
		return nil, &Error{err, "name the directories that hold them, in place of a glob for the files"}
	}
	return points, nil
}

func (b *builder) addEntries() {
	f := &b.Files
	repo, _ := git.Find(b.Places.Workspace)
	grants := slices.Concat(b.defaultGrants(repo), f.WorkingDirs, f.AllowWrite)
	for _, r := range grants {
		r.Base, _ = b.fs.Resolve(r.Base)
		b.wanted.Add(&rules.FileRule{PathRule: r, Effect: rules.GrantWrite})
	}
	b.addAll(rules.GrantWrite, grants)
	b.addDenies(rules.DenyWrite, f.DenyWrite, f.ApprovedWrites)
	b.addAll(rules.GrantRead, f.AllowRead)
	b.addDenies(rules.DenyRead, f.DenyRead, f.ApprovedReads, f.ApprovedWrites)
	b.hideAllButWork(grants)
	b.hideStores(repo)
	b.expandGlobs()
	b.protectAll(repo)
}

func (b *builder) addAll(effect rules.Effect, rules []rules.PathRule) {
	for _, r := range rules {
		b.add(effect, r)
	}
}

func (b *builder) add(effect rules.Effect, r rules.PathRule, except ...string) {
	b.follow(&rules.FileRule{PathRule: r, Effect: effect, Except: except, Removable: b.nested})
}

// follow records rule at the place that its links lead to.
func (b *builder) follow(rule *rules.FileRule) {
	r, effect := rule.PathRule, rule.Effect
	if effect.Grants() && isStream(r.Base) {
		return // always open, and following it would lead to sbx's own descriptor
	}
	target, links := b.fs.Resolve(r.Base)
	rule.Base = target
	if effect.Grants() {
		if link := b.plantable(links); link != "" {
			b.skipped = append(b.skipped, skippedGrant{rule, link})
			return
		}
	}
	makes := effect == rules.GrantWrite && len(r.Glob) == 0 && (strings.HasSuffix(r.Text, "/") || strings.HasSuffix(r.Text, "/**"))
	if makes && b.isAnotherMachines(target) {
		b.remark(r.File, Notice{Text: locate(r.Rule) + " is skipped: it does not exist here, and is not yours to make"})
		return
	}
	if len(r.Glob) > 0 && !effect.Grants() {
		b.spareOwnPlaces(rule)
	}
	for _, link := range links {
		// The name that the rule was given by must go on leading to the same
		// place: visible for a grant, and not replaceable for a deny.
		onLink := rules.DenyWrite
		if effect.Grants() {
			onLink = rules.GrantRead
		} else if effect == rules.Protect {
			onLink = rules.Protect
		}
		b.rules.Add(&rules.FileRule{PathRule: rules.Literal(r.Rule, link), Effect: onLink})
		b.points.Add(link, fsplan.SetupNone)
	}
	b.rules.Add(rule)
	for _, path := range rule.Except {
		b.points.Add(path, fsplan.SetupNone)
	}
	switch {
	case len(r.Glob) > 0:
		b.globs = append(b.globs, rule)
	case makes:
		b.points.Add(target, fsplan.SetupCreate)
	case effect.Grants():
		b.points.Add(target, fsplan.SetupNone)
	default:
		b.points.Add(target, fsplan.SetupReserve)
	}
}

// spareOwnPlaces keeps a glob such as ~/.*/**/* off the workspace's private directories, which it takes in only by chance.
func (b *builder) spareOwnPlaces(deny *rules.FileRule) {
	for _, own := range []string{b.Places.Temp, b.Places.Cache, b.Places.State} {
		if !deny.Covers(own) {
			continue
		} else if root := fspath.Parent(own); own != b.Places.State && deny.Covers(root) { // which has the layers too, and is hidden by default
			deny.Except = append(slices.Clip(deny.Except), root)
		} else if own != b.Places.State {
			deny.Except = append(slices.Clip(deny.Except), own)
		}
		// The way to it is about to be made, and the search must find what the glob matches of that. A failure shows when the run starts.
		if parent := fspath.Parent(own); os.MkdirAll(parent, 0o700) == nil {
			for ; parent != "/"; parent = fspath.Parent(parent) {
				delete(b.fs, parent)
			}
		}
	}
}

// isAnotherMachines reports whether an absent directory cannot be made, or lies in a home that this
// machine does not have. Settings are shared between people and systems, and root could make any of it.
func (b *builder) isAnotherMachines(dir string) bool {
	above, first := dir, dir
	for b.fs.Kind(above) == fspath.Absent {
		above, first = fspath.Parent(above), above
	}
	inputs.Note(above, inputs.Status)
	homes := []string{"/Users", "/home"}
	return above != dir && (slices.Contains(homes, above) || slices.Contains(homes, first) || unix.Access(above, unix.W_OK|unix.X_OK) != nil)
}

// plantable returns the first of the links that a sandboxed command could have made, or "".
func (b *builder) plantable(links []string) string {
	for _, link := range links {
		switch {
		case b.wanted.Granted(fspath.Parent(link)),
			runtime.GOOS == "darwin" && b.wanted.Granted(link), // where globs are live, it can make one that they match
			fspath.Within(link, fspath.Parent(b.Places.Temp)), fspath.Within(link, fspath.Parent(b.Places.Cache)),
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
		if access == rules.Hidden || access == rules.ReadOnly && s.rule.Effect == rules.GrantWrite {
			b.noteLink(s.rule.Rule, s.link, s.rule.Base)
		}
	}
	for _, r := range b.rules.All() {
		if r.Effect == rules.GrantWrite && len(r.Glob) == 0 && b.points[r.Base] == fsplan.SetupNone && r.Scope != ScopeBuiltin &&
			b.fs.Kind(r.Base) == fspath.Absent && !b.rules.Granted(fspath.Parent(r.Base)) {
			b.Files.AbsentGrants = append(b.Files.AbsentGrants, r.PathRule)
		}
	}
	if d := b.rules.Read(b.Places.Dir); !d.Allowed() {
		b.notice(d.Hint, "the working directory is hidden (%v)", d.Rule)
	}
}

// expandGlobs finds what the globs match, all in one walk. Only a glob that
// meets a link by name needs another, beyond that link.
func (b *builder) expandGlobs() {
	for len(b.globs) > 0 {
		globs := b.globs
		b.globs = nil
		for _, m := range b.search(globs) {
			b.fs[m.Path] = m.Kind
			if m.Derive {
				b.follow(&rules.FileRule{PathRule: rules.PathRule{Rule: m.Rule.Rule, Pattern: rules.Pattern{Base: m.Path, Glob: m.Rest}}, Effect: m.Rule.Effect, Derived: true})
			} else {
				b.points.Add(m.Path, fsplan.SetupNone)
			}
		}
	}
}

// closeUnreachable widens each deny that lies beneath a directory which the
// user cannot search. A command that owns that directory could open it.
func (b *builder) closeUnreachable() {
	for _, r := range b.rules.All() {
		if r.Effect.Grants() || b.fs.Kind(r.Base) != fspath.Unreachable {
			continue
		}
		dir := r.Base
		for dir != "/" && b.fs.Kind(dir) == fspath.Unreachable {
			dir = fspath.Parent(dir)
		}
		if b.rules.Granted(dir) {
			b.rules.Add(&rules.FileRule{PathRule: rules.Literal(r.Rule, dir), Effect: rules.DenyWrite})
			b.points.Add(dir, fsplan.SetupNone)
		}
	}
}
