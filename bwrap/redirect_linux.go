package bwrap

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	rawnetlink "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// redirectPort is where TPROXY delivers, next to the proxy's own port.
const redirectPort = ProxyPort + 1

// loopbackIndex is the index of "lo" in a new network namespace.
const loopbackIndex = 1

// A family holds what differs between IPv4 and IPv6.
type family struct {
	proto    byte
	loopback netip.Addr
	// local is the leading bytes of every loopback address, found at offset in a packet's destination.
	local  []byte
	offset uint32
}

// redirect makes every address local and hands its TCP connections to a
// listener, whose accepted sockets then show the address that was dialled.
func (in *initProcess) redirect() error {
	families := []family{
		{unix.NFPROTO_IPV4, loopback4, []byte{127}, 16},
		{unix.NFPROTO_IPV6, loopback6, loopback6.AsSlice(), 24},
	}
	if err := in.offer(roleRedirect, netip.AddrPortFrom(loopback4, redirectPort)); err != nil {
		return err
	}
	if in.offer(roleRedirect, netip.AddrPortFrom(loopback6, redirectPort)) != nil {
		families = families[:1] // no IPv6 here
	}

	nft, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(conn *rawnetlink.Conn) error {
		raw, err := conn.SyscallConn()
		if err != nil {
			return err
		}
		return raw.Control(func(fd uintptr) { closeInBackground(int(fd)) })
	}))
	if err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	defer nft.CloseLasting() //nolint:errcheck // the rules are in place by then
	table := nft.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "sbx"})
	chain := nft.AddChain(&nftables.Chain{
		Name: "egress", Table: table, Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle,
	})
	for _, f := range families {
		for _, exprs := range f.rules(in.Network.RedirectLoopback) {
			nft.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
		}
	}
	if err := nft.Flush(); err != nil {
		return fmt.Errorf("nftables TPROXY: %w", err)
	}

	// glibc's AI_ADDRCONFIG finds nothing on a machine with no address but 127.0.0.1.
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	err = netlink.AddrAdd(lo, &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(127, 0, 0, 2), Mask: net.CIDRMask(32, 32)}, Scope: unix.RT_SCOPE_HOST})
	for _, f := range families {
		bits := f.loopback.BitLen()
		// The source is loopback, so that replies are not redirected in their turn.
		err = errors.Join(err, netlink.RouteAdd(&netlink.Route{
			LinkIndex: loopbackIndex, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_LOCAL,
			Dst: &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}, Src: f.loopback.AsSlice(),
		}))
	}
	return err
}

func (f family) rules(unusedLoopbackToo bool) [][]expr.Any {
	tcp := func(more ...expr.Any) []expr.Any {
		return append([]expr.Any{
			&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{f.proto}},
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		}, more...)
	}
	inside := tcp(
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.offset, Len: uint32(len(f.local))},
		&expr.Cmp{Register: 1, Data: f.local})
	if unusedLoopbackToo {
		// This matches only if some ordinary socket is there to take the packet.
		inside = append(inside, &expr.Socket{Key: expr.SocketKeyTransparent, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{0}})
	}
	return [][]expr.Any{
		append(inside, &expr.Verdict{Kind: expr.VerdictAccept}),
		tcp(
			&expr.Immediate{Register: 1, Data: f.loopback.AsSlice()},
			&expr.Immediate{Register: 2, Data: binaryutil.BigEndian.PutUint16(redirectPort)},
			&expr.TProxy{Family: f.proto, TableFamily: unix.NFPROTO_INET, RegAddr: 1, RegPort: 2}),
	}
}
