package profile

import (
	"net/netip"
	"slices"

	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/netproxy/hostport"
)

// CheckResolved decides whether addr, which the name in t resolved to, may be
// dialled. own holds this machine's addresses. It assumes that t itself is
// allowed, so an IP literal always passes.
func (n *Network) CheckResolved(t hostport.Target, addr netip.Addr, own []netip.Addr) Decision {
	pass := Decision{Verdict: Allow, Rule: rules.Builtin("the address is not forbidden", "")}
	if t.Host.Addr().IsValid() {
		return pass
	}
	to := hostport.Target{Host: hostport.FromAddr(addr), Port: t.Port}
	addr = to.Host.Addr()
	for _, r := range n.Deny {
		if r.Pattern.IsAddress() && r.covers(to) {
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: removeHint(r.Rule)}
		}
	}
	for _, r := range n.Allow {
		if _, exact := r.Pattern.Host(); exact && r.opens(to) && n.CheckConnect(to).Allowed() {
			return Decision{Verdict: Allow, Rule: r.Rule}
		}
	}
	if r := firstCovering(n.DeniedAddresses, to); r != nil {
		return Decision{Verdict: Deny, Rule: r.Rule, Hint: removeHint(r.Rule)}
	}
	kind := forbidden(addr)
	if kind == "" && slices.ContainsFunc(own, func(a netip.Addr) bool { return inner(hostport.FromAddr(a).Addr()) == inner(addr) }) {
		kind = "this machine"
	}
	if kind == "" || t.Host.IsLocalhost() && addr.IsLoopback() {
		return pass
	}
	fix := "add --allow-host " + text.Quote(to.String())
	if n.forAgent {
		fix = Grant{GrantHost, to.String()}.Hint()
	}
	return Decision{Verdict: Deny, Rule: rules.Builtin("resolves to "+kind, addr.String()), Hint: "if that is meant, " + fix}
}

// forbidden says what is special about an address that no allowed name should
// lead to, or returns "". Private ranges are ordinary.
func forbidden(addr netip.Addr) string {
	switch addr = inner(addr); {
	case addr.IsLoopback():
		return "loopback"
	case addr.IsUnspecified(), addr.Is4() && addr.As4()[0] == 0:
		return "the unspecified address"
	case addr.IsLinkLocalUnicast():
		return "a link-local address"
	case addr.IsMulticast(), addr == netip.AddrFrom4([4]byte{255, 255, 255, 255}):
		return "a multicast or broadcast address"
	}
	// The metadata services that are not link-local.
	switch addr.String() {
	case "fd00:ec2::254", "fd00:ec2::23", // AWS
		"fd20:ce::254",                      // Google
		"168.63.129.16",                     // Azure
		"100.100.100.200",                   // Alibaba
		"192.0.0.192", "fd00:c1::a9fe:a9fe": // Oracle
		return "a cloud metadata address"
	}
	return ""
}

// inner returns the IPv4 address that an IPv6 address carries, or else addr.
func inner(addr netip.Addr) netip.Addr {
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return addr
	}
	switch b := addr.As16(); {
	case b[0] == 0x20 && b[1] == 0x02: // 6to4, RFC 3056
		return netip.AddrFrom4([4]byte(b[2:6]))
	case [4]byte(b[:4]) == [4]byte{0, 0x64, 0xff, 0x9b}, // NAT64, RFC 6052 and RFC 8215
		[12]byte(b[:12]) == [12]byte{}: // IPv4-compatible, RFC 4291
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return addr.Unmap()
}

// isLoopback reports whether h is this machine, or a name under localhost.
func isLoopback(h hostport.Host) bool { return h.IsLocalhost() || h.IsSelf() }

// aliases returns the other hosts by which a deny may name h.
func aliases(h hostport.Host) []hostport.Host {
	switch addr := inner(h.Addr()); {
	case isLoopback(h), addr.IsUnspecified():
		return hostport.Self()
	case addr != h.Addr():
		return []hostport.Host{hostport.FromAddr(addr)}
	}
	return nil
}
