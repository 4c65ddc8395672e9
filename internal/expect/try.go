package expect

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"

	"sbx"
	"sbx/internal/pack"
	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/profile"
)

// command returns a Cmd under the suite's settings.
func (s Suite) command(args ...string) *sbx.Cmd {
	cmd := sbx.CommandContext(s.ctx, args[0], args[1:]...)
	cmd.Settings = s.Settings
	cmd.Settings.Env = os.Environ() // a decoy must not move the settings
	cmd.Confined = true
	return cmd
}

// try runs one probe in the sandbox for all but the run lines, and then each of those.
func (s Suite) try(all []Expectation) ([]Result, error) {
	results := make([]Result, len(all))
	env := s.withDecoys(all)
	var tasks []task
	var lines []int
	for i, e := range all {
		if e.Action != Run {
			tasks, lines = append(tasks, s.task(e, env)), append(lines, i)
		}
	}
	attempts, decisions, err := s.probe(tasks, env)
	if err != nil {
		return nil, err
	}
	for n, i := range lines {
		e, d := all[i], s.decide(all[i])
		if proxied, ok := decisions[e.target]; ok && e.Action == Connect {
			d = proxied
		}
		results[i] = judge(e, attempts[n], d)
	}
	if Host() == MacOS {
		sim, err := s.simulator()
		if err == nil {
			err = sim.addDirect(results)
		}
		if err != nil {
			return nil, err
		}
	}
	for i, e := range all {
		if e.Action == Run {
			if results[i], err = s.run(e); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

func (s Suite) task(e Expectation, env profile.Environ) task {
	t := task{Action: e.Action, Target: e.target, RulesAllow: s.decide(e).Allowed()}
	switch network := s.Policy.Network; {
	case e.Action == Read || e.Action == Write:
		t.Real = profile.RealPath(e.target)
		t.Outside = identify(t.Real)
	case e.Action == Connect && (network.HTTPProxyPort != 0 || network.SOCKSProxyPort != 0):
		t.Untried = "your own proxy decides"
	case e.Action == Env && env.Get(e.target) == "":
		t.Untried = "the variable is not set here"
	case e.Action == Env:
		t.Digest = digest(env.Get(e.target))
	}
	return t
}

// probe returns an attempt for each task, and the proxy's decision on each destination.
func (s Suite) probe(tasks []task, env profile.Environ) (attempts []attempt, decisions map[string]profile.Decision, err error) {
	if len(tasks) == 0 {
		return nil, nil, nil
	}
	self := "/proc/self/exe" // which the sandbox can run even if the rules hide where sbx is
	if Host() == MacOS {
		if self, err = os.Executable(); err != nil {
			return nil, nil, err
		}
	}
	cmd := s.command(self, probeArg)
	var complaints bytes.Buffer
	decisions = map[string]profile.Decision{}
	cmd.Env, cmd.Offline = env, true
	cmd.Stdin, cmd.Stderr = bytes.NewReader(pack.Marshal(tasks)), &complaints
	cmd.Observe = func(e sbx.Event) { decisions[e.Target] = e.Decision }

	defer keepTimes(s.Policy, tasks)()
	output, err := cmd.Output()
	if isCommands(err) { // not wrapped: its status is not that of sbx test
		return nil, nil, errors.New(strings.TrimSpace("the probe failed in the sandbox: " + err.Error() + " " + complaints.String()))
	} else if err != nil {
		return nil, nil, err
	}
	var found findings
	err = pack.Unmarshal(output, &found)
	for _, path := range found.Left {
		err = errors.Join(err, os.Remove(path))
	}
	return found.Attempts, decisions, err
}

// isCommands reports whether err is the command's failure, not the sandbox's.
func isCommands(err error) bool {
	_, exited := errors.AsType[*sbx.ExitError](err)
	_, notStarted := errors.AsType[*sbx.StartError](err)
	return exited || notStarted
}

// tail keeps the last bytes written to it.
type tail []byte

const maxOutput = 4 << 10

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-maxOutput))
	return len(p), nil
}

// byCommandRules judges a run line that sbx run would not put in the sandbox at all.
func (s Suite) byCommandRules(e Expectation) (Result, bool) {
	line := shell.Join(e.args)
	if d, forbidden := permit.Forbidden(s.Policy, line); forbidden {
		return judge(e, attempt{refused, "sbx run refuses it"}, d.Decision), true
	}
	// With an error it stays inside.
	if rules, _ := permit.Excluded(s.Policy, s.Policy.SafePath(os.Environ()), line); rules != nil {
		return judge(e, attempt{untried, "it would run outside the sandbox"}, profile.Decision{Verdict: profile.Allow, Rule: rules[0]}), true
	}
	return Result{}, false
}

func (s Suite) run(e Expectation) (Result, error) {
	if r, ok := s.byCommandRules(e); ok {
		return r, nil
	}
	r := Result{Expectation: e, Status: Failed, Detail: "succeeded"}
	cmd := s.command(e.args...)
	var output tail
	cmd.Stdout, cmd.Stderr = &output, &output
	var admitted *sbx.Event
	cmd.Observe = func(event sbx.Event) {
		if event.Allowed() {
			admitted = &event
		} else if r.Rule == nil {
			r.Rule, r.Hint = &event.Rule, event.Hint
		}
	}
	err := cmd.Run()
	if err != nil && !isCommands(err) {
		return r, err
	}
	got := profile.Allow
	if err != nil {
		got, r.Detail = profile.Deny, "failed: "+err.Error()
	}
	said := strings.ToLower(string(output))
	switch {
	case got != profile.Deny || e.Want != profile.Deny:
	case sbx.ExitCode(err) == sbx.ExitNotFound || r.Rule == nil && (strings.Contains(said, "no such file") || strings.Contains(said, "cannot find module")):
		got, r.Detail = "", r.Detail+"; something is missing on this machine, which proves no refusal"
	case r.Rule == nil && admitted != nil: // as on a runner with no internet
		got, r.Detail, r.Rule = "", r.Detail+"; the sandbox refused nothing, and allowed "+admitted.Target, &admitted.Rule
	}
	if r.Output = string(output); got == e.Want {
		r.Status, r.Hint, r.Output = Passed, "", ""
	}
	return r, nil
}
