package profile

import (
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/netproxy/hostport"
)

// OfferHost returns the grant to suggest after d has refused t, if only a default stands in the way.
func (n *Network) OfferHost(t hostport.Target, d Decision) (Grant, bool) {
	return Grant{GrantHost, entryFor(t)}, d.Rule.Key == Unlisted && n.ManagedOnly == nil
}

// OfferPath is the same for a read, a write or a socket. It is a quick guess, and [Policy.Open] has the last word.
// It never offers a key or a credential store: whoever means to open one types that.
func (p *Policy) OfferPath(kind GrantKind, path string, d Decision) (Grant, bool) {
	path, links := fspath.Resolver{}.Resolve(p.fromDir(path))
	// To open what a hidden link leads to would mend nothing, and would tell where that is.
	if p.Files.Rules.SecretHint(path) != "" || slices.ContainsFunc(links, func(link string) bool { return !p.Files.Rules.Read(link).Allowed() }) {
		return Grant{}, false
	}
	target := path
	switch key := d.Rule.Key; {
	case key == AskEntry && kind != GrantSocket, key == UnlistedSocket:
	case !p.Files.Rules.Read(path).Allowed():
		kind = GrantRead
	case key == Ungranted:
		target = p.WriteEntry(path)
	case key != rules.ProtectedPath || p.ownPathNear(path) != "":
		return Grant{}, false
	}
	g, err := p.Places.ParseGrant(kind, target)
	return g, err == nil && p.checkDenies(g, path) == nil && p.checkBreadth(path) == nil
}

// Hint is what an agent is told about a refusal that g would mend.
func (g Grant) Hint() string {
	return "run `sbx allow " + g.String() + "` as a command of its own, which asks for a yes"
}

// withGrantHint makes a refusal's hint name `sbx allow` where no flag would do: an agent cannot pass one, and none answers an ask entry.
func (p *Policy) withGrantHint(kind GrantKind, path string, d Decision) Decision {
	if d.Allowed() || !p.Network.forAgent && d.Rule.Key != AskEntry {
		return d
	}
	if g, ok := p.OfferPath(kind, path, d); ok {
		if d.Hint = g.Hint(); kind == GrantWrite && fspath.Parent(g.Target) == "/tmp" {
			d.Hint = "use $TMPDIR, or " + d.Hint
		}
	} else if strings.Contains(d.Hint, " --") {
		d.Hint = "only the user can do that, outside the sandbox"
	}
	return d
}
