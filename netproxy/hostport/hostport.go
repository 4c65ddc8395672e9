// Package hostport normalises network destinations and matches them against
// allowlist entries. A Host can only come from this package, so whatever holds
// one holds the single spelling that is both checked and dialled.
package hostport

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

// Limits from RFC 1035, section 2.3.4.
const (
	maxName  = 253
	maxLabel = 63
)

// A Host is a lower-case ASCII name with no trailing dot, or an IP address.
// Hosts are comparable.
type Host struct {
	name string
	addr netip.Addr
}

// FromAddr returns the Host of an address. IPv4-mapped addresses become IPv4.
func FromAddr(addr netip.Addr) Host {
	return Host{addr: addr.Unmap().WithZone("")}
}

// ParseHost normalises a name or an IP literal, with or without brackets.
func ParseHost(s string) (Host, error) {
	if len(s) > 4*maxName {
		return Host{}, fmt.Errorf("host name is longer than %d bytes", maxName)
	}
	literal := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") && strings.Contains(s, ":") {
		literal = s[1 : len(s)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil && addr.Zone() == "" {
		return FromAddr(addr), nil
	}
	name := s
	if strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		var err error
		if name, err = idna.Lookup.ToASCII(s); err != nil {
			return Host{}, fmt.Errorf("invalid host name %q", s)
		}
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if !validName(name) {
		return Host{}, fmt.Errorf("invalid host name %q", s)
	}
	return Host{name: name}, nil
}

func validName(name string) bool {
	if len(name) > maxName {
		return false
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > maxLabel || !only(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") {
			return false
		}
	}
	// Resolvers read 127.1 and 0x7f000001 as addresses, which would slip past
	// an entry for 127.0.0.1.
	hex, isHex := strings.CutPrefix(last, "0x")
	return !only(last, "0123456789") && (!isHex || !only(hex, "0123456789abcdef"))
}

func only(s, chars string) bool { return strings.Trim(s, chars) == "" }

// Name returns the host's name, or "" for an IP literal.
func (h Host) Name() string { return h.name }

// Addr returns the host's address, which is not valid for a name.
func (h Host) Addr() netip.Addr { return h.addr }

// IsLocalhost reports whether h is "localhost" or a name under it (RFC 6761).
func (h Host) IsLocalhost() bool {
	return h.name == "localhost" || strings.HasSuffix(h.name, ".localhost")
}

// Self returns the three spellings of "this machine". 127.0.0.2 is none: another service may listen there.
func Self() []Host {
	return []Host{{name: "localhost"}, {addr: netip.AddrFrom4([4]byte{127, 0, 0, 1})}, {addr: netip.IPv6Loopback()}}
}

// IsSelf reports whether h is one of [Self].
func (h Host) IsSelf() bool { return slices.Contains(Self(), h) }

// String returns the name, or the address without brackets.
func (h Host) String() string {
	if h.addr.IsValid() {
		return h.addr.String()
	}
	return h.name
}

// A Target is a host and a TCP port. Targets are comparable.
type Target struct {
	Host Host
	Port uint16
}

// Parse normalises "host:port". The port may be left out if defaultPort is not 0.
func Parse(s string, defaultPort uint16) (Target, error) {
	name, port, err := split(s)
	if err != nil {
		return Target{}, err
	}
	host, err := ParseHost(name)
	if err != nil {
		return Target{}, err
	}
	if port == 0 {
		port = defaultPort
	}
	if port == 0 {
		return Target{}, fmt.Errorf("%q has no port", s)
	}
	return Target{host, port}, nil
}

func (t Target) String() string {
	return net.JoinHostPort(t.Host.String(), strconv.Itoa(int(t.Port)))
}

// Same reports whether t and other are one port of one host, however this machine is spelt.
func (t Target) Same(other Target) bool {
	return t == other || t.Port == other.Port && t.Host.IsSelf() && other.Host.IsSelf()
}

// split cuts off an optional port, which is 0 if there is none.
func split(s string) (host string, port uint16, err error) {
	i := strings.LastIndexByte(s, ':')
	if i < 0 || strings.HasSuffix(s, "]") {
		return s, 0, nil
	}
	host = s[:i]
	if strings.Contains(host, ":") && !strings.HasSuffix(host, "]") {
		return "", 0, fmt.Errorf("invalid host %q: an IPv6 address goes in brackets", s)
	}
	n, err := strconv.ParseUint(s[i+1:], 10, 16)
	if err != nil || s[i+1] == '0' {
		return "", 0, fmt.Errorf("invalid port in %q: want 1 to 65535 with no leading zero", s)
	}
	return host, uint16(n), nil
}
