package profile

import (
	"maps"
	"slices"

	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/netproxy/hostport"
)

// A HostRule is a rule about the destinations that its Pattern covers.
type HostRule struct {
	Rule
	Pattern hostport.Pattern `json:"-"`
}

// Network holds the rules about connections.
type Network struct {
	Allow, Ask, Deny []HostRule
	// These cover only some of the requests to their hosts.
	AllowRequests, AskRequests, DenyRequests []RequestRule
	// DeniedAddresses are what an allowed name may not resolve to.
	DeniedAddresses []HostRule

	// Strict, if set, is the rule that refuses unlisted hosts without asking.
	Strict *Rule
	// NoPrompts and ManagedOnly also refuse what Ask lists.
	NoPrompts, ManagedOnly *Rule

	// Publish are the ports to offer on the host's loopback, whenever something listens there.
	Publish []uint16

	// HTTPProxyPort and SOCKSProxyPort are the user's own proxies on localhost, or 0.
	HTTPProxyPort, SOCKSProxyPort uint16
	ParentProxy                   *ParentProxy
	MITMProxy                     *MITMProxy
	TLSTerminate                  *TLSTerminate
	Exchanges                     Exchanges

	// forAgent is [Options.ForAgent]. It is here because the proxy has only this part of a Policy.
	forAgent bool
}

// CheckConnect decides whether the command may connect to t. The order is
// deny, ask, allow, whatever the scope.
func (n *Network) CheckConnect(t hostport.Target) Decision {
	if r := firstCovering(n.Deny, t); r != nil {
		return Decision{Verdict: Deny, Rule: r.Rule, Hint: removeHint(r.Rule)}
	}
	excluded := n.TLSTerminate.Excludes(t)
	for _, rules := range [][]RequestRule{n.DenyRequests, n.AskRequests} {
		if r := firstCovering(rules, t); r != nil && excluded {
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: "the entry closes the whole host, whose requests tlsTerminate.excludeDomains keeps sbx from seeing"}
		}
	}
	if by := n.Exchanges.NoTunnels; by != nil && excluded {
		return Decision{Verdict: Deny, Rule: *by, Hint: "tlsTerminate.excludeDomains would leave the connection a tunnel"}
	}
	d := n.listed(t)
	if i := slices.IndexFunc(n.AllowRequests, func(r RequestRule) bool { return r.opens(t) }); i >= 0 && !excluded && !d.Allowed() {
		d = Decision{Verdict: Allow, Rule: n.AllowRequests[i].Rule}
	}
	for _, r := range slices.Backward(n.Ask) {
		if r.covers(t) {
			d = askedUnder(r.Rule, d)
		}
	}
	return n.unlessNobodyIsAsked(d)
}

// askedUnder applies an ask entry to d. It never stands in for a refusal, nor a
// repository's for another question, which a lasting yes to it would then answer too.
func askedUnder(r Rule, d Decision) Decision {
	if d.Allowed() || d.Verdict == Ask && !d.Rule.EachTime && (r.EachTime || !r.Scope.IsRepo() || d.Rule.Key == Unlisted) {
		return Decision{Verdict: Ask, Rule: r, Hint: removeHint(r)}
	}
	return d
}

func (n *Network) unlessNobodyIsAsked(d Decision) Decision {
	if d.Verdict == Ask && (n.NoPrompts != nil || n.ManagedOnly != nil) {
		d.Verdict = Deny
	}
	return d
}

// listed decides by the allow lists alone.
func (n *Network) listed(t hostport.Target) Decision {
	// A host that network.allow opens in part is not opened whole by allowedDomains.
	narrowed := firstCovering(slices.DeleteFunc(slices.Clone(n.AllowRequests), RequestRule.IsDownload), t)
	for _, r := range n.Allow {
		if r.opens(t) && (narrowed == nil || r.Key == narrowed.Key || r.Key == srtAllowWrite) {
			return Decision{Verdict: Allow, Rule: r.Rule}
		}
	}
	d := Decision{Verdict: Ask, Rule: rules.Builtin(Unlisted, ""), Hint: "allow it with --allow-host " + text.Quote(entryFor(t))}
	if n.Strict != nil {
		d.Verdict = Deny
	}
	switch {
	case narrowed != nil:
		d.Rule, d.Hint = narrowed.Rule, "widen the entry, or list the bare host in network.allow"
		d.Rule.Reason = "it opens only some requests"
	case n.ManagedOnly != nil:
		d.Hint = "only your administrator can allow it, because of " + n.ManagedOnly.String()
	case n.forAgent:
		d.Hint = Grant{GrantHost, entryFor(t)}.Hint()
	case PresetFor(t.Host.Name()) != "":
		d.Hint += ", or all that its tool needs with --preset " + PresetFor(t.Host.Name())
	}
	return d
}

// covers reports whether the rule names t, under any of loopback's spellings.
func (r HostRule) covers(t hostport.Target) bool {
	return r.Pattern.Match(t) || slices.ContainsFunc(aliases(t.Host), func(h hostport.Host) bool {
		return r.Pattern.Match(hostport.Target{Host: h, Port: t.Port})
	})
}

func firstCovering[R interface{ covers(hostport.Target) bool }](rules []R, t hostport.Target) *R {
	for i, r := range rules {
		if r.covers(t) {
			return &rules[i]
		}
	}
	return nil
}

// opens is covers for an allow list, in which this machine and the metadata
// services are opened only by name, never by "*" or a range.
func (r HostRule) opens(t hostport.Target) bool {
	host, exact := r.Pattern.Host()
	switch {
	case isLoopback(host) && isLoopback(t.Host) && (r.Pattern.Port() == t.Port || r.Pattern.Port() == 0):
		return true
	case !r.Pattern.Match(t):
		return false
	case t.Host.IsLocalhost():
		return !r.Pattern.MatchHost(hostport.Host{}) // which only "*" matches
	}
	return exact || forbidden(t.Host.Addr()) == ""
}

// CheckName decides whether a name may be looked up: it gives the best verdict
// that any port of the host has.
func (n *Network) CheckName(host hostport.Host) Decision {
	ports := map[uint16]bool{}
	for _, r := range slices.Concat(n.Allow, n.Ask, n.Deny) {
		ports[r.Pattern.Port()] = true
	}
	for _, r := range n.AllowRequests {
		ports[r.Pattern.Port()] = true
	}
	// Port 0 is in no entry, so it stands for all that are not named.
	best := n.CheckConnect(hostport.Target{Host: host})
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		if d := n.CheckConnect(hostport.Target{Host: host, Port: port}); !best.Allowed() && d.Verdict != Deny && d.Verdict != best.Verdict {
			best = d
		}
	}
	return best
}

// LocalPorts returns, in order, the ports of the host's loopback that entries open by number.
func (n *Network) LocalPorts() []uint16 {
	var ports []uint16
	allow := slices.Clone(n.Allow)
	for _, r := range n.AllowRequests {
		allow = append(allow, r.HostRule)
	}
	for _, r := range allow {
		host, _ := r.Pattern.Host()
		if t := (hostport.Target{Host: host, Port: r.Pattern.Port()}); t.Port != 0 && isLoopback(host) && n.CheckConnect(t).Allowed() {
			ports = append(ports, t.Port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// entryFor is the entry that allows t: its name for the web's ports, and else that one port.
func entryFor(t hostport.Target) string {
	if t.Port == 0 || (t.Port == 80 || t.Port == 443) && t.Host.Name() != "" && !t.Host.IsLocalhost() {
		return t.Host.String()
	}
	return t.String()
}

func removeHint(r Rule) string {
	switch {
	case r.Scope == ScopeManaged:
		return "only your administrator can change " + r.File
	case r.File == "":
		return "leave out " + r.Key + " " + text.Quote(r.Text)
	}
	return "remove the entry at " + r.Origin.String()
}

// Unlisted is the Key of the default that refuses, or asks about, a host that no entry names.
const Unlisted = "not in allowedDomains"
