package hostport

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"
)

// A Pattern is one entry of an allow or deny list.
type Pattern struct {
	host   Host         // an exact name or address
	prefix netip.Prefix // or a range
	glob   string       // or a name with stars, each of which crosses dots
	port   uint16       // 0 is every port
}

// ParsePattern reads a name, "*.suffix", "*", an IP literal or a CIDR range,
// each with an optional ":port". IPv6 needs brackets only before a port.
func ParsePattern(s string) (Pattern, error) {
	p, err := ParseGlob(s)
	if rest := strings.TrimPrefix(p.glob, "*."); rest != "*" && strings.Contains(rest, "*") || p.glob == "*.*" {
		return Pattern{}, fmt.Errorf(`invalid host %q: a wildcard is "*" alone or a leading "*."`, s)
	}
	return p, err
}

// ParseGlob is ParsePattern, but a star may stand anywhere in a name.
func ParseGlob(s string) (Pattern, error) {
	if p, ok := parseAddresses(s); ok {
		return p, nil
	}
	name, port, err := split(s)
	if err != nil {
		return Pattern{}, err
	}
	if p, ok := parseAddresses(strings.TrimSuffix(strings.TrimPrefix(name, "["), "]")); ok {
		p.port = port
		return p, nil
	}
	if !strings.Contains(name, "*") {
		host, err := ParseHost(name)
		return Pattern{host: host, port: port}, err
	}
	// A stand-in for the star lets the rest be normalised like any name.
	const star = "0star0"
	host, err := ParseHost(strings.ReplaceAll(name, "*", star))
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid host %q", s)
	}
	return Pattern{glob: strings.ReplaceAll(host.name, star, "*"), port: port}, nil
}

func parseAddresses(s string) (Pattern, bool) {
	if addr, err := netip.ParseAddr(s); err == nil && addr.Zone() == "" {
		return Pattern{host: FromAddr(addr)}, true
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return Pattern{}, false
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return Pattern{prefix: prefix.Masked()}, true
}

// Match reports whether the pattern covers t.
func (p Pattern) Match(t Target) bool {
	return (p.port == 0 || p.port == t.Port) && p.MatchHost(t.Host)
}

// MatchHost reports whether the pattern covers h on some port. Of the
// wildcards, only a lone "*" covers IP literals.
func (p Pattern) MatchHost(h Host) bool {
	switch {
	case p.glob == "*":
		return true
	case p.glob != "":
		ok, _ := path.Match(p.glob, h.name) // the glob holds no special character but stars
		return ok && h.name != ""
	case p.prefix.IsValid():
		return p.prefix.Contains(h.addr)
	}
	return p.host == h
}

// String returns the pattern as [ParseGlob] reads it, in one spelling for all that mean the same.
func (p Pattern) String() string {
	name := p.glob
	if p.prefix.IsValid() {
		name = p.prefix.String()
	} else if name == "" {
		name = p.host.String()
	}
	if p.port == 0 {
		return name
	}
	return net.JoinHostPort(name, strconv.Itoa(int(p.port)))
}

// Port returns the pattern's port, or 0 if it covers every port.
func (p Pattern) Port() uint16 { return p.port }

// Host returns the one host that the pattern names, if it is no wildcard or range.
func (p Pattern) Host() (Host, bool) { return p.host, p.host != Host{} }

// IsAddress reports whether the pattern is an IP literal or a range.
func (p Pattern) IsAddress() bool { return p.prefix.IsValid() || p.host.addr.IsValid() }
