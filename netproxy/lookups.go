package netproxy

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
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
