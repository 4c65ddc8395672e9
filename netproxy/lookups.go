package netproxy

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"sbx/netproxy/hostport"
)

const (
	// lookupLife is how long an answer is used: for a burst of connections, and
	// too short for anyone to notice that the host's resolver was not asked.
	lookupLife = time.Second
	maxLookups = 256
)

// recentLookups holds the answers of the host's resolver. Each use of one is still checked.
type recentLookups struct {
	mu     sync.Mutex
	byName map[string]lookup
}

type lookup struct {
	addrs []netip.Addr
	asked time.Time
}

type resolveFunc = func(ctx context.Context, name string) ([]netip.Addr, error)

func lookUp(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

// resolve returns a list that the caller must not change.
func (r *recentLookups) resolve(ctx context.Context, name string, now time.Time, ask resolveFunc) ([]netip.Addr, error) {
	r.mu.Lock()
	last, ok := r.byName[name]
	r.mu.Unlock()
	if ok && now.Sub(last.asked) < lookupLife {
		return last.addrs, nil
	}
	addrs, err := ask(ctx, name)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil || len(r.byName) >= maxLookups {
		r.byName = map[string]lookup{}
	}
	r.byName[name] = lookup{addrs, now}
	return addrs, nil
}

// A nameTable gives names addresses in 198.18.0.0/15, which is set aside for
// benchmarks (RFC 2544) and so is no real server's.
type nameTable struct {
	mu    sync.Mutex
	addrs map[hostport.Host]netip.Addr
	hosts map[netip.Addr]hostport.Host
}

// address returns the lasting address of h, unless the table is full.
func (n *nameTable) address(h hostport.Host) (netip.Addr, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if addr, ok := n.addrs[h]; ok || len(n.addrs) == MaxNames {
		return addr, ok
	}
	if n.addrs == nil {
		n.addrs, n.hosts = map[hostport.Host]netip.Addr{}, map[netip.Addr]hostport.Host{}
	}
	// Some clients reject addresses that end in 0 or 255.
	i := len(n.addrs)
	addr := netip.AddrFrom4([4]byte{198, 18, byte(i / 254), byte(i%254 + 1)})
	n.addrs[h], n.hosts[addr] = addr, h
	return addr, true
}

// restore puts the name back in place of a made-up address. Proxy-aware clients
// need it too, as some resolve the name before they ask for a tunnel.
func (n *nameTable) restore(t hostport.Target) hostport.Target {
	n.mu.Lock()
	defer n.mu.Unlock()
	if h, ok := n.hosts[t.Host.Addr()]; ok {
		t.Host = h
	}
	return t
}
