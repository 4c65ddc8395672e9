package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// GoOffline makes the gateway decide as usual, but look nothing up and dial
// nothing: an allowed connection fails as if the network were down. Call it before serving.
func (g *Gateway) GoOffline() {
	offline := errors.New("the proxy is offline")
	g.Parent, g.ParentSocket, g.Unreachable, g.Undelivered = nil, nil, nil, nil
	g.Resolve = func(context.Context, string) ([]netip.Addr, error) { return nil, offline }
	g.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, offline }
}
