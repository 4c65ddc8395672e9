package egress

import (
	"context"
	"time"

	"sbx/internal/inspect"
	"sbx/internal/report"
	"sbx/internal/secrets"
	"sbx/netproxy"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// Terminate turns on the inspection of the connections that need it, and returns
// what makes the files that the command must trust. It comes before anything is served.
func (g *Gateway) Terminate(vault *secrets.Vault) (files func() (map[string]string, error)) {
	in := inspect.New(inspect.Options{
		Policy: g.options.Policy, Env: g.options.Env, Vault: vault, Proxy: &g.Proxy, Judge: g.judge, Notify: g.options.Notify,
	})
	g.Inspector, g.answers = in.Serve, map[requestQuestion]Answer{}
	g.Inspect = func(t hostport.Target) netproxy.Inspection {
		switch {
		case g.network.Load().JudgesRequests(t):
			return netproxy.InspectAll
		case in.Wants(t):
			return netproxy.InspectHTTP
		case g.options.Policy.Network.Exchanges.ReadsAll():
			return netproxy.InspectPlain
		}
		return netproxy.InspectNothing
	}
	return in.Files
}

func (g *Gateway) judge(ctx context.Context, protocol netproxy.Protocol, req profile.Request) netproxy.Verdict {
	network := g.network.Load()
	if !network.JudgesRequests(req.Target) {
		return netproxy.Verdict{Allowed: true}
	}
	d := network.CheckRequest(req)
	if g.asks(d) {
		d = g.askAbout(ctx, req, d)
	}
	v := verdict(d)
	g.options.Observe(report.Event{Time: time.Now(), Op: report.Request, Target: req.String(), Protocol: string(protocol), Decision: v.Source.(source).Decision}, netproxy.ClientOf(ctx))
	return v
}

// A requestQuestion is what a lasting answer covers: a yes, one entry on one host; a no, one request.
type requestQuestion struct {
	rule    profile.Rule
	request profile.Request
}

func (g *Gateway) askAbout(ctx context.Context, req profile.Request, why profile.Decision) profile.Decision {
	g.asker.turn.Lock()
	defer g.asker.turn.Unlock()
	entry, exact := requestQuestion{why.Rule, profile.Request{Target: req.Target}}, requestQuestion{why.Rule, req}
	g.asker.mu.Lock()
	answer, known := g.answers[entry]
	if !known {
		answer, known = g.answers[exact]
	}
	g.asker.mu.Unlock()
	if known {
		return answer.settle(why)
	} else if ctx.Err() != nil {
		return why
	}
	// Always is on offer for a host that is unlisted but for a preset's downloads.
	answer = g.asker.save(req.Target, g.options.Ask.put(ctx, req.Target, req.Method+" "+req.Path, why))
	g.asker.mu.Lock()
	defer g.asker.mu.Unlock()
	switch answer {
	case No:
		g.answers[exact] = No
	case ForRun, Always:
		g.answers[entry] = answer
	}
	return answer.settle(why)
}
