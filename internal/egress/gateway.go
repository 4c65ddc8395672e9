// Package egress puts a Policy's network rules, and a person's answers, behind the proxy.
package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/enclosing"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/netproxy"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// Options are the parts of a Gateway that its caller supplies.
type Options struct {
	Policy *profile.Policy
	// Env is the environment outside, which may name a company proxy.
	Env profile.Environ
	// Ask, if set, decides what the policy leaves to a person.
	Ask AskFunc
	// CanAsk, if set, reports whether there is anybody to Ask at the moment.
	CanAsk func() bool
	// Live says that the rules may change during the run, and Publishes that ports may be published.
	Live, Publishes bool
	// Observe is given the address of the client, or nil.
	Observe func(report.Event, net.Addr)
	Notify  func(profile.Notice)
}

// A Gateway is the only way out of one sandbox.
type Gateway struct {
	netproxy.Proxy
	options Options
	network atomic.Pointer[profile.Network]
	// policy is the latest command's, for the questions of an sbx inside.
	policy  atomic.Pointer[func() *profile.Policy]
	asker   asker
	answers map[requestQuestion]Answer // under asker.mu
	own     func() ([]netip.Addr, error)

	told atomic.Bool
	// short holds the destinations that the user has been told did not get all.
	short sync.Map
	// published holds the targets on the host that lead into the sandbox.
	published sync.Map
}

// New returns a Gateway with nothing to serve yet.
func New(options Options) (*Gateway, error) {
	g := &Gateway{options: options, own: sync.OnceValues(ownAddresses)}
	g.network.Store(&options.Policy.Network)
	g.AnswerFor(func() *profile.Policy { return options.Policy })
	g.asker.init(options)
	g.Answer = g.answer
	g.Decide, g.DecideName, g.CheckAddr, g.Observe = g.decide, g.decideName, g.checkAddr, g.observe
	g.Unreachable, g.Undelivered = g.unreachable, g.undelivered
	if options.Publishes {
		g.Dial = g.dialUnpublished
	}
	if mitm := options.Policy.Network.MITMProxy; mitm != nil {
		g.ParentSocket = func(t hostport.Target) string {
			if slices.ContainsFunc(mitm.Hosts, func(p hostport.Pattern) bool { return p.Match(t) }) {
				return mitm.SocketPath
			}
			return ""
		}
	}
	if !g.Open() {
		return g, nil
	}
	var err error
	g.Parent, err = parent(options.Policy.Network.ParentProxy, options.Env)
	return g, err
}

const parentHint = "the parent proxy comes from network.parentProxy or mitmProxy, $HTTPS_PROXY and $HTTP_PROXY"

func parent(set *profile.ParentProxy, env profile.Environ) (*netproxy.Parent, error) {
	if set == nil {
		set = &profile.ParentProxy{}
	}
	http := cmp.Or(set.HTTP, env.Get("HTTP_PROXY"), env.Get("http_proxy"))
	https := cmp.Or(set.HTTPS, env.Get("HTTPS_PROXY"), env.Get("https_proxy"), http)
	if https == "" {
		return nil, nil
	}
	p, err := netproxy.NewParent(http, https, cmp.Or(set.NoProxy, env.Get("NO_PROXY"), env.Get("no_proxy")))
	if err != nil {
		return nil, &profile.Error{Err: err, Hint: parentHint}
	}
	return p, nil
}

// Open reports whether any connection could be allowed during the run.
func (g *Gateway) Open() bool {
	n := g.network.Load()
	return len(n.Allow) > 0 || len(n.AllowRequests) > 0 || g.options.Ask != nil || g.options.Live
}

// SetNetwork replaces the rules for connections made from now on.
func (g *Gateway) SetNetwork(n *profile.Network) { g.network.Store(n) }

// Reconsider is SetNetwork, and also takes back what n closes: open connections, and a person's yes.
func (g *Gateway) Reconsider(n *profile.Network) {
	old := g.network.Swap(n)
	closes := func(t hostport.Target) bool {
		now := n.CheckConnect(t).Verdict
		return now != profile.Allow && now != old.CheckConnect(t).Verdict || n.JudgesRequests(t) && !old.JudgesRequests(t)
	}
	g.forget(func(t hostport.Target, a Answer) bool { return (a == ForRun || a == Always) && closes(t) })
	g.Cut(closes)
}

// ForgetSaved drops each Always, which only stands in for the entry that it saved, once the settings have been read
// again. Comparing rules would not do: the entry may have been saved and revoked between two readings.
func (g *Gateway) ForgetSaved() {
	if hosts := g.forget(func(_ hostport.Target, a Answer) bool { return a == Always }); len(hosts) > 0 {
		n := g.network.Load()
		g.Cut(func(t hostport.Target) bool { return slices.Contains(hosts, t) && !n.CheckConnect(t).Allowed() })
	}
}

// forget drops the answers that ends picks, and returns the targets of those that were about a connection.
func (g *Gateway) forget(ends func(hostport.Target, Answer) bool) (hosts []hostport.Target) {
	g.asker.mu.Lock()
	defer g.asker.mu.Unlock()
	for t, q := range g.asker.questions {
		if ends(t, q.answer) {
			delete(g.asker.questions, t)
			hosts = append(hosts, t)
		}
	}
	maps.DeleteFunc(g.answers, func(q requestQuestion, a Answer) bool { return ends(q.request.Target, a) })
	return hosts
}

// AnswerFor sets the policy by which an sbx inside is answered, which is worked out only then.
func (g *Gateway) AnswerFor(policy func() *profile.Policy) { g.policy.Store(&policy) }

func (g *Gateway) answer(request string) []byte {
	policy := *(*g.policy.Load())()
	policy.Network = *g.network.Load()
	return enclosing.Answer(&policy, request)
}

// asks reports whether a person is to be asked about d.
func (g *Gateway) asks(d profile.Decision) bool {
	return d.Verdict == profile.Ask && g.options.Ask != nil && (g.options.CanAsk == nil || g.options.CanAsk())
}

// Forget drops the answers that were given for the run, and which faults have been told of.
func (g *Gateway) Forget() {
	g.asker.mu.Lock()
	defer g.asker.mu.Unlock()
	maps.DeleteFunc(g.asker.questions, func(_ hostport.Target, q *question) bool { return q.waiting == 0 })
	clear(g.answers)
	g.short.Clear()
	g.told.Store(false)
}

// Drain delivers what the command sent, once it has ended. It tells the user of
// what is left when it gives up, and returns that too.
func (g *Gateway) Drain(ctx context.Context) error {
	var errs []error
	for _, lost := range g.Proxy.Drain(ctx) {
		g.undelivered(lost)
		errs = append(errs, lost)
	}
	return errors.Join(errs...)
}

func (g *Gateway) undelivered(lost *netproxy.UndeliveredError) {
	if _, told := g.short.LoadOrStore(lost.To, true); !told {
		g.options.Notify(profile.Notice{Text: lost.Error()})
	}
}

// Close ends every connection and question, and waits for them.
func (g *Gateway) Close() {
	g.asker.close()
	g.Proxy.Close()
}

// source carries a Decision through the proxy and back in its Event.
type source struct{ profile.Decision }

func (s source) String() string { return s.Rule.String() }

func verdict(d profile.Decision) netproxy.Verdict {
	if d.Allowed() {
		return netproxy.Verdict{Allowed: true, Source: source{d}}
	}
	d.Verdict = profile.Deny
	return netproxy.Verdict{Reason: d.Rule.String(), Hint: d.Hint, Source: source{d}}
}

func (g *Gateway) decide(ctx context.Context, t hostport.Target) netproxy.Verdict {
	network := g.network.Load()
	if g.Inspector == nil && network.JudgesRequests(t) {
		return netproxy.Verdict{Reason: "the host has request rules, and this run inspects nothing", Hint: "start it with network.tlsTerminate set"}
	}
	d := network.CheckConnect(t)
	// Nobody is asked about telemetry that no entry names.
	if g.asks(d) && (d.Rule.Key != profile.Unlisted || !report.IsTelemetry(t.Host.Name())) {
		d = g.asker.decide(ctx, t, d)
	}
	return verdict(d)
}

func (g *Gateway) decideName(host hostport.Host) netproxy.Verdict {
	d := g.network.Load().CheckName(host)
	if g.asks(d) {
		// The answer is made up, and the question waits until the port is known.
		d = profile.Decision{Verdict: profile.Allow, Rule: rules.Builtin("to be asked about when it is dialled", "")}
	}
	return verdict(d)
}

func (g *Gateway) checkAddr(t hostport.Target, addr netip.Addr) netproxy.Verdict {
	own, err := g.own()
	if err != nil {
		return netproxy.Verdict{Reason: fmt.Sprintf("cannot list this machine's addresses: %v", err)}
	}
	return verdict(g.network.Load().CheckResolved(t, addr, own))
}

// unreachable gives the first cause alone, since one fault tends to fail every connection.
func (g *Gateway) unreachable(err error) {
	notice := profile.Notice{Text: err.Error()}
	if g.Parent != nil || g.ParentSocket != nil {
		notice.Hint = parentHint
	}
	if !g.told.Swap(true) {
		g.options.Notify(notice)
	}
}

func ownAddresses() ([]netip.Addr, error) {
	addrs, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

func (g *Gateway) observe(e netproxy.Event) {
	event := report.Event{Time: time.Now(), Op: report.Connect, Target: e.Subject(), Protocol: string(e.Protocol)}
	if e.Protocol == netproxy.DNS {
		event.Op = report.Resolve
	}
	switch s, ok := e.Source.(source); {
	case ok:
		event.Decision = s.Decision
	case e.Allowed:
		event.Decision = profile.Decision{Verdict: profile.Allow, Rule: rules.Builtin(e.Reason, ""), Hint: e.Hint}
	default:
		event.Decision = profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin(e.Reason, ""), Hint: e.Hint}
	}
	if e.Via.Port != 0 && e.Target.Port != 0 && !e.Allowed {
		event.Rule.Reason = cmp.Or(event.Rule.Reason, "named inside a connection to "+e.Via.String())
	}
	g.options.Observe(event, e.Client)
}

// GoOffline makes the gateway decide as usual, but look nothing up and dial
// nothing: an allowed connection fails as if the network were down. Call it before serving.
func (g *Gateway) GoOffline() {
	offline := errors.New("the proxy is offline")
	g.Parent, g.ParentSocket, g.Unreachable, g.Undelivered = nil, nil, nil, nil
	g.Resolve = func(context.Context, string) ([]netip.Addr, error) { return nil, offline }
	g.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, offline }
}
