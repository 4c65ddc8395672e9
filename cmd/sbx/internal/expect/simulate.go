package expect

import (
	"fmt"
	"net/url"
	"os"
	"slices"

	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/internal/sbpl"
	"sbx/netproxy/hostport"
	"sbx/profile"
	"sbx/seatbelt"
)

// A simulator judges lines by the text of the Seatbelt profile.
type simulator struct {
	Suite
	profile *sbpl.Profile
}

func (s Suite) simulator() (simulator, error) {
	text, err := seatbelt.Describe(s.Policy)
	if err != nil {
		return simulator{}, err
	}
	parsed, err := sbpl.Parse(text)
	if err != nil {
		return simulator{}, fmt.Errorf("the Seatbelt profile: %w", err)
	}
	return simulator{s, parsed}, nil
}

func (s Suite) simulate(all []Expectation) ([]Result, error) {
	sim, err := s.simulator()
	if err != nil {
		return nil, err
	}
	outside := s.withDecoys(all)
	proxy := &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", seatbelt.ExamplePort)}
	inside := environ.For(s.Policy, outside, environ.Proxies{HTTP: proxy, SOCKS: proxy})
	results := make([]Result, len(all))
	for i, e := range all {
		switch {
		case e.Action == Run:
			var ok bool
			if results[i], ok = s.byCommandRules(e); !ok {
				results[i] = Result{Expectation: e, Status: Skipped, Detail: "a command cannot be simulated"}
			}
		case e.Action == Env && s.mask(e.target) != nil:
			results[i] = judge(e, attempt{refused, "the command sees another value"}, s.decide(e))
		case e.Action == Env:
			results[i] = judge(e, s.task(e, outside).lookUp(inside), s.decide(e))
		case e.Action == Connect && s.decide(e).Allowed():
			results[i] = judge(e, attempt{Outcome: succeeded}, s.decide(e))
		case e.Action == Connect:
			results[i] = judge(e, attempt{refused, "the proxy refuses it"}, s.decide(e))
		default:
			if results[i], err = sim.file(e); err != nil {
				return nil, err
			}
		}
	}
	return results, sim.addDirect(results)
}

func (sim simulator) file(e Expectation) (Result, error) {
	route := fspath.Route(e.target)
	if fspath.Within(e.target, "/dev") {
		route = []string{e.target} // /dev/stdout and the like lead to Linux's /proc
	}
	var requests []sbpl.Request
	for _, link := range route[:len(route)-1] {
		requests = append(requests, sbpl.Request{Operation: "file-read-metadata", Path: link})
	}
	last := sbpl.Request{Operation: "file-write-data", Path: route[len(route)-1]}
	switch info, err := os.Stat(last.Path); {
	case e.Action == Read:
		last.Operation = "file-read-data"
	case err == nil && info.IsDir() || slices.Contains(seatbelt.MissingParents(sim.Policy), last.Path):
		last.Operation, last.Path = "file-write-create", last.Path+"/.sbx-test"
	case err != nil && !fspath.Within(last.Path, "/dev"):
		last.Operation = "file-write-create"
	}
	var verdict sbpl.Verdict
	for _, req := range append(requests, last) {
		var err error
		req.Path = seatbelt.Spell(req.Path)
		if verdict, err = sim.profile.Check(req); err != nil {
			return Result{}, fmt.Errorf("the Seatbelt profile: %w", err)
		} else if !verdict.Allowed {
			break
		}
	}
	return byProfile(e, verdict, sim.decide(e)), nil
}

// byProfile lets the profile decide. d explains it better, if it agrees.
func byProfile(e Expectation, v sbpl.Verdict, d profile.Decision) Result {
	a, verdict := attempt{Outcome: succeeded}, profile.Allow
	if !v.Allowed {
		a, verdict = attempt{refused, fmt.Sprintf("line %d of the profile", v.Line)}, profile.Deny
	}
	if v.Allowed != d.Allowed() {
		d = profile.Decision{Verdict: verdict, Rule: rules.Builtin(v.Reason, "")}
	}
	return judge(e, a, d)
}

// addDirect corrects the connect lines that the profile lets past the proxy, as allowLocalBinding does.
func (sim simulator) addDirect(results []Result) error {
	for i, r := range results {
		if r.Action != Connect {
			continue
		}
		t := destination(r.target)
		remote := sbpl.Address{Port: t.Port, Loopback: isLoopback(t.Host)}
		v, err := sim.profile.Check(sbpl.Request{Operation: "network-outbound", Remote: remote})
		if err != nil {
			return fmt.Errorf("the Seatbelt profile: %w", err)
		}
		if v.Allowed && (!remote.Loopback || t.Port != seatbelt.ExamplePort) {
			results[i] = byProfile(r.Expectation, v, sim.decide(r.Expectation))
		}
	}
	return nil
}

func isLoopback(h hostport.Host) bool { return h.IsLocalhost() || h.Addr().IsLoopback() }
