package profile

import "sbx/hostport"

// A HostRule is a rule about the destinations that its Pattern covers.
type HostRule struct {
	Rule
	Pattern hostport.Pattern `json:"-"`
}

// Network holds the rules about connections.
type Network struct {
	Allow, Deny []HostRule
}

// CheckConnect decides whether the command may connect to t.
func (n *Network) CheckConnect(t hostport.Target) Decision {
	for _, r := range n.Deny {
		if r.Pattern.Match(t) {
			return Decision{Verdict: Deny, Rule: r.Rule}
		}
	}
	for _, r := range n.Allow {
		if r.Pattern.Match(t) {
			return Decision{Verdict: Allow, Rule: r.Rule}
		}
	}
	return Decision{Verdict: Ask, Rule: Builtin("not in allowedDomains", ""), Hint: "allow it with --allow-host " + t.Host.String()}
}
