package profile

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// AskEntry is the Key of an entry that closes a path until a person says yes.
const AskEntry = "filesystem.ask"

func (p *Policy) planRead(o *Opening, path string) error {
	if err := p.checkDenies(o.Grant, path); err != nil {
		return err
	}
	for _, r := range p.covering(path) {
		switch {
		case !r.Effect.Hides():
		case r.Key == AskEntry:
			o.need(settingApprovedReads)
		case r.Key == rules.CredentialStore:
			o.need(settingAllowRead)
			o.Caution = "It holds CREDENTIALS. Commands can print them, and send them to any allowed host."
		case p.isWorkspaceOnly(r):
			o.need(settingAllowRead)
		}
	}
	return p.checkBreadth(path)
}

func (p *Policy) planWrite(o *Opening, path string) error {
	if err := p.checkDenies(o.Grant, path); err != nil {
		return err
	}
	if !p.Files.Rules.Granted(path) {
		o.need(settingAllowWrite)
		if !p.MaySuggest(path, rules.GrantWrite) && p.Files.Rules.Read(path).Allowed() {
			o.Caution = "Programs outside the sandbox may run, or obey, what is written there."
		}
	}
	for _, r := range p.covering(path) {
		if r.Key == AskEntry {
			o.need(settingApprovedWrites)
			o.AlsoReads = true
		} else if r.Effect.Hides() && !p.Files.Rules.Read(path).Allowed() {
			return &Error{fmt.Errorf("%s is hidden (%v)", path, r.Rule), cmp.Or(p.Files.Rules.SecretHint(path), "run `sbx allow "+Grant{GrantRead, path}.String()+"` first")}
		}
	}
	if err := p.checkBreadth(path); err != nil {
		return err
	}
	opened, err := p.With(*o)
	if err != nil || opened.CheckWrite(path).Rule.Key != rules.ProtectedPath {
		return err
	}
	if own := p.ownPathNear(path); own != "" {
		return &Error{fmt.Errorf("%v cannot be allowed: with %s a command could change its own sandbox", o.Grant, own), "make that change outside the sandbox"}
	}
	o.need(settingUnprotect)
	o.Caution = "It is PROTECTED: programs outside the sandbox run, or obey, what is written there."
	return nil
}

func (o *Opening) need(setting string) {
	if list := listsNamed(setting)[0]; !slices.Contains(o.lists, list) {
		o.lists = append(o.lists, list)
	}
}

func (p *Policy) covering(path string) []*rules.FileRule {
	return slices.DeleteFunc(slices.Clone(p.Files.Rules.All()), func(r *rules.FileRule) bool {
		return !r.Covers(path) || slices.ContainsFunc(r.Except, func(e string) bool { return fspath.Within(path, e) })
	})
}

func (p *Policy) isWorkspaceOnly(r *rules.FileRule) bool {
	return p.Files.WorkspaceOnlyReads != nil && r.Rule == *p.Files.WorkspaceOnlyReads
}

// checkDenies fails if a rule closes path that is more than a default or a question.
// A narrower allowRead would beat a denyRead, but whoever wrote the deny meant it.
func (p *Policy) checkDenies(g Grant, path string) error {
	firm := rules.NewRuleSet(&rules.FileRule{PathRule: rules.PathRule{Pattern: rules.Pattern{Base: "/"}}, Effect: rules.GrantWrite})
	for _, r := range p.Files.Rules.All() {
		yields := r.Effect == rules.Protect || r.Key == rules.CredentialStore || r.Key == AskEntry || p.isWorkspaceOnly(r)
		if r.Effect != rules.GrantWrite && (!yields || r.Scope == ScopeManaged) {
			firm.Add(r)
		}
	}
	d := firm.Read(path)
	if d.Allowed() && g.Kind == GrantWrite {
		d = firm.Write(path)
	}
	if !d.Allowed() {
		return g.closedBy(d.Rule)
	}
	return nil
}

func (p *Policy) checkBreadth(path string) error {
	if p.Places.tooBroad(path) {
		return &Error{fmt.Errorf("%s holds your whole home directory", path), "name the directory that the command needs"}
	}
	return nil
}

// ownPathNear returns a path that decides what sandboxes may do, and that is path, or above or beneath it. Or it returns "".
func (p *Policy) ownPathNear(path string) string {
	own := append([]string{p.Places.Config, p.Places.ClaudeConfig}, p.Files.SettingsFiles...)
	if exe, err := os.Executable(); err == nil {
		own = append(own, exe)
	}
	for _, name := range own {
		for _, step := range fspath.Route(name) {
			if fspath.Within(step, path) || fspath.Within(path, step) && !fspath.Within(p.Places.Workspace, step) {
				return step
			}
		}
	}
	return ""
}

// addDenies adds the denies, less what a person has approved of the paths that an ask entry closes.
// An administrator's entry is never answered for good.
func (b *builder) addDenies(effect rules.Effect, denies []rules.PathRule, approved ...[]rules.PathRule) {
	for _, r := range denies {
		var except []string
		if r.Key == AskEntry && r.Scope != ScopeManaged {
			for _, yes := range slices.Concat(approved...) {
				if len(yes.Glob) == 0 { // and it is taken as it stands, since a link may have been planted
					except = append(except, yes.Base)
				}
			}
		}
		base := r.Base
		if len(except) > 0 {
			base, _ = b.fs.Resolve(r.Base)
			covered := rules.Pattern{Base: base, Glob: r.Glob}
			if slices.ContainsFunc(except, func(yes string) bool { return fspath.Within(base, yes) && covered.Covers(yes) }) {
				continue
			}
			except = slices.DeleteFunc(except, func(yes string) bool { return !covered.Covers(yes) })
		}
		b.add(effect, r, append(except, b.writableInside(r)...)...)
	}
}

// DropsWrite is the part of [Policy.Restricts] about entries that opened a path to writes.
func (p *Policy) DropsWrite(old *Policy) string {
	now, was := &p.Files, &old.Files
	for _, list := range [][2][]rules.PathRule{{was.AllowWrite, now.AllowWrite}, {was.Unprotect, now.Unprotect}, {was.ApprovedWrites, now.ApprovedWrites}} {
		if r := firstMissing(uncovered(list[0], list[1]), list[1]); r != nil {
			return "the settings no longer have " + r.String()
		}
	}
	return ""
}
