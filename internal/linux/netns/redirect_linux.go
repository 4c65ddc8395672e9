package netns

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"sbx/internal/backend"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// redirectPort is where TPROXY delivers, next to the proxy's own port.
const redirectPort = backend.ProxyPort + 1

// loopbackIndex is the index of "lo" in a new network namespace.
const loopbackIndex = 1

// A redirect makes every address local and hands its TCP connections to a
// listener, whose accepted sockets then show the address that was dialled. It
// is netlink requests, which the launcher encodes while init is still starting.
type redirect struct{ Rules, Routes []byte }

// Redirects holds one for a host with IPv6 and one for a host without.
type Redirects struct {
	Both, IPv4 redirect
	// Simpler, if set, is for a kernel whose nftables cannot look for a socket.
	Simpler *Redirects
}

// A family holds what differs between IPv4 and IPv6.
type family struct {
	// number is the same for sockets and for netfilter.
	number   byte
	loopback netip.Addr
	// local is the leading bytes of every loopback address, found at offset in a packet's destination.
	local  []byte
	offset uint32
}

// NewRedirects leads TCP for any other machine to the launcher. It does the same for
// loopback ports on which nothing inside listens: all of them, or else those of some addresses.
func NewRedirects(allLoopback bool, some []netip.AddrPort) *Redirects {
	v4 := family{unix.AF_INET, loopback4, []byte{127}, 16}
	v6 := family{unix.AF_INET6, loopback6, loopback6.AsSlice(), 24}
	rules4 := append(newChain(), v4.rules(allLoopback, some)...)
	routes4 := []netlink.Message{newAddress(), v4.route()}
	r := &Redirects{
		IPv4: redirect{transaction(rules4), requests(routes4)},
		Both: redirect{transaction(slices.Concat(rules4, v6.rules(allLoopback, some))), requests(append(routes4, v6.route()))},
	}
	if len(some) > 0 {
		r.Simpler = NewRedirects(allLoopback, nil)
	}
	return r
}

const tableName, chainName = "sbx", "egress"

// newChain is "table inet sbx { chain egress { type filter hook prerouting priority mangle } }".
func newChain() []netlink.Message {
	mangle := int32(-150)
	return []netlink.Message{
		nftRequest(unix.NFT_MSG_NEWTABLE, func(a *netlink.AttributeEncoder) { a.String(unix.NFTA_TABLE_NAME, tableName) }),
		nftRequest(unix.NFT_MSG_NEWCHAIN, func(a *netlink.AttributeEncoder) {
			a.String(unix.NFTA_CHAIN_TABLE, tableName)
			a.String(unix.NFTA_CHAIN_NAME, chainName)
			a.String(unix.NFTA_CHAIN_TYPE, "filter")
			a.Nested(unix.NFTA_CHAIN_HOOK, func(hook *netlink.AttributeEncoder) error {
				hook.Uint32(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING)
				hook.Int32(unix.NFTA_HOOK_PRIORITY, mangle)
				return nil
			})
		}),
	}
}

func (f family) rules(allLoopback bool, some []netip.AddrPort) (rules []netlink.Message) {
	const portOffset = 2 // of the destination's, in a TCP header
	holds := func(base expr.PayloadBase, offset uint32, data []byte) []expr.Any {
		return []expr.Any{&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(data))}, &expr.Cmp{Register: 1, Data: data}}
	}
	// This matches only if some ordinary socket is there to take the packet.
	served := []expr.Any{&expr.Socket{Key: expr.SocketKeyTransparent, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{0}}}
	accept := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	divert := []expr.Any{
		&expr.Immediate{Register: 1, Data: f.loopback.AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, redirectPort)},
		&expr.TProxy{Family: f.number, TableFamily: unix.NFPROTO_INET, RegAddr: 1, RegPort: 2},
	}
	for _, addr := range some {
		if addr.Addr() == f.loopback {
			to := append(holds(expr.PayloadBaseTransportHeader, portOffset, binary.BigEndian.AppendUint16(nil, addr.Port())),
				holds(expr.PayloadBaseNetworkHeader, f.offset, f.loopback.AsSlice())...)
			rules = append(rules, f.tcpRule(slices.Concat(to, served, accept)...), f.tcpRule(slices.Concat(to, divert, accept)...))
		}
	}
	inside := holds(expr.PayloadBaseNetworkHeader, f.offset, f.local)
	if allLoopback {
		inside = append(inside, served...)
	}
	return append(rules, f.tcpRule(append(inside, accept...)...), f.tcpRule(divert...))
}

func (f family) tcpRule(steps ...expr.Any) netlink.Message {
	isTCP := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{f.number}},
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
	}
	return nftRequest(unix.NFT_MSG_NEWRULE, func(a *netlink.AttributeEncoder) {
		a.String(unix.NFTA_RULE_TABLE, tableName)
		a.String(unix.NFTA_RULE_CHAIN, chainName)
		a.Nested(unix.NFTA_RULE_EXPRESSIONS, func(list *netlink.AttributeEncoder) error {
			for _, step := range append(isTCP, steps...) {
				list.Do(netlink.Nested|unix.NFTA_LIST_ELEM, func() ([]byte, error) { return expr.Marshal(unix.NFPROTO_INET, step) })
			}
			return nil
		})
	})
}

// newAddress adds 127.0.0.2, since glibc's AI_ADDRCONFIG finds nothing on a machine with no address but 127.0.0.1.
func newAddress() netlink.Message {
	header := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Scope: unix.RT_SCOPE_HOST, Index: loopbackIndex}
	return routeRequest(unix.RTM_NEWADDR, header, func(a *netlink.AttributeEncoder) {
		a.Bytes(unix.IFA_LOCAL, []byte{127, 0, 0, 2})
	})
}

// route is "local default dev lo". Its source is loopback, so that replies are not redirected in their turn.
func (f family) route() netlink.Message {
	header := unix.RtMsg{Family: f.number, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL}
	return routeRequest(unix.RTM_NEWROUTE, header, func(a *netlink.AttributeEncoder) {
		a.Uint32(unix.RTA_OIF, loopbackIndex)
		a.Bytes(unix.RTA_PREFSRC, f.loopback.AsSlice())
	})
}
