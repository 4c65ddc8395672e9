// Package expect keeps a sandbox policy under test: it reads files of
// expectations, such as "deny read ~/.ssh/id_ed25519", and tries them.
package expect

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"slices"

	"sbx/internal/rules"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// A Platform is a system that sbx has a back end for.
type Platform string

// The platforms.
const (
	Linux Platform = "linux"
	MacOS Platform = "macos"
)

// Host returns the platform that sbx is running on.
func Host() Platform {
	if runtime.GOOS == "darwin" {
		return MacOS
	}
	return Linux
}

// A Status is how a line went.
type Status string

// The statuses.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	// Skipped is a run line in a simulation.
	Skipped Status = "skipped"
)

// A Result is the outcome of one line.
type Result struct {
	Expectation
	Status Status `json:"status"`
	// Detail says what happened.
	Detail string `json:"detail"`
	// Rule decided. A run line has none unless a rule refused it, or something that it did.
	Rule *profile.Rule `json:"rule,omitempty"`
	Hint string        `json:"hint,omitempty"`
	// Untried is set if the rules alone gave the answer, as for a file that is not there.
	Untried bool `json:"untried,omitempty"`
	// Output is the end of what a failed run line printed.
	Output string `json:"output,omitempty"`
}

// A Report is the outcome of every line.
type Report struct {
	OK        bool     `json:"ok"`
	Platform  Platform `json:"platform"`
	Simulated bool     `json:"simulated"`
	Results   []Result `json:"results"`
}

// A Suite is the settings under test.
type Suite struct {
	Settings profile.Options
	// Policy is what Settings came to.
	Policy *profile.Policy
}

// Test tries the expectations, or on a platform other than the host's simulates them.
func (s Suite) Test(ctx context.Context, platform Platform, all []Expectation) (Report, error) {
	r := Report{Platform: platform, Simulated: platform != Host()}
	var err error
	switch {
	case !r.Simulated:
		r.Results, err = s.try(ctx, all)
	case platform == MacOS:
		r.Results, err = s.simulate(all)
	default:
		err = &profile.Error{Err: errors.New("only macOS can be simulated"), Hint: "run the tests on Linux, or in the container image"}
	}
	r.OK = !slices.ContainsFunc(r.Results, func(r Result) bool { return r.Status == Failed })
	return r, err
}

// decide returns what the rules say about a line other than run.
func (s Suite) decide(e Expectation) profile.Decision {
	switch e.Action {
	case Read:
		return s.Policy.CheckRead(e.target)
	case Write:
		return s.Policy.CheckWrite(e.target)
	case Connect:
		if s.hasOwnProxy() {
			return profile.Decision{Verdict: profile.Allow, Rule: rules.Builtin("httpProxyPort or socksProxyPort, which sbx does not filter", "")}
		}
		return s.Policy.Network.CheckConnect(destination(e.target))
	}
	return s.Policy.CheckVariable(e.target, cmp.Or(os.Getenv(e.target), e.decoy()))
}

func (s Suite) hasOwnProxy() bool {
	return s.Policy.Network.HTTPProxyPort != 0 || s.Policy.Network.SOCKSProxyPort != 0
}

func (s Suite) mask(name string) *profile.Mask {
	masks := s.Policy.Credentials.MaskEnv
	if i := slices.IndexFunc(masks, func(m profile.Mask) bool { return m.Text == name }); i >= 0 {
		return &masks[i]
	}
	return nil
}

// destination reads the target of a connect line.
func destination(target string) hostport.Target {
	t, _ := hostport.Parse(target, 0) // parse has checked it
	return t
}

// decoy stands for a variable's value, on which the defaults depend: a secret where one is to be kept out, and otherwise a plain word.
func (e Expectation) decoy() string {
	if e.Want == profile.Allow {
		return "decoy"
	}
	return "decoy-a1b2c3-" + rand.Text()
}

// withDecoys returns the environment with a value for each variable under test that the runner lacks.
func (s Suite) withDecoys(all []Expectation) profile.Environ {
	env := profile.Environ(os.Environ())
	for _, e := range all {
		// A mask may want a value of some shape, which a decoy would not have.
		if e.Action == Env && env.Get(e.target) == "" && s.mask(e.target) == nil {
			env = env.With(e.decoy(), e.target)
		}
	}
	return env
}

// An outcome is what came of trying a line.
type outcome uint8

const (
	succeeded outcome = iota
	refused
	// untried means that there was nothing to try it on.
	untried
)

// An attempt is an outcome, and its cause if the line did not succeed.
type attempt struct {
	Outcome outcome
	Cause   string
}

// unproven is neither verdict, so a line that comes to it fails whichever it wants.
const unproven profile.Verdict = ""

// judge needs the attempt and the rules to agree before a deny holds: a file
// that only its owner or the runner's permissions keep closed proves nothing.
func judge(e Expectation, a attempt, d profile.Decision) Result {
	r := Result{Expectation: e, Status: Failed, Rule: &d.Rule, Hint: d.Hint, Untried: a.Outcome == untried}
	got := profile.Deny
	switch {
	case a.Outcome == succeeded && !d.Allowed():
		got, r.Detail, r.Hint = profile.Allow, "allowed, although the rules refuse it", ""
	case a.Outcome == succeeded:
		got, r.Detail = profile.Allow, "allowed"
	case a.Outcome == refused && d.Allowed():
		got, r.Detail = unproven, "the rules allow it, but it failed on this machine: "+a.Cause
	case a.Outcome == refused:
		r.Detail = "denied: " + a.Cause
	case d.Allowed():
		got, r.Detail = profile.Allow, "allowed by the rules; not tried: "+a.Cause
	default:
		r.Detail = "denied by the rules; not tried: " + a.Cause
	}
	if got == e.Want {
		r.Status, r.Hint = Passed, ""
	}
	return r
}
