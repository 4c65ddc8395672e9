package expect

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx"
	"sbx/cmd/sbx/internal/view"
	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/pack"
	"sbx/profile"
)

// command returns a Cmd under the suite's settings.
func (s Suite) command(ctx context.Context, args ...string) *sbx.Cmd {
	cmd := sbx.CommandContext(ctx, args[0], args[1:]...)
	cmd.Settings = s.Settings
	cmd.Settings.Env = os.Environ() // a decoy must not move the settings
	cmd.Confined = true
	return cmd
}

// try runs one probe in the sandbox for all but the run lines, and then each of those.
func (s Suite) try(ctx context.Context, all []Expectation) ([]Result, error) {
	results := make([]Result, len(all))
	env := s.withDecoys(all)
	var tasks []task
	var lines []int
	for i, e := range all {
		if r, private := s.byLayer(e); private {
			results[i] = r
		} else if e.Action != Run {
			tasks, lines = append(tasks, s.task(e, env)), append(lines, i)
		}
	}
	attempts, decisions, err := s.probe(ctx, tasks, env)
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
			if results[i], err = s.run(ctx, e); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

// byLayer judges a write that goes to a layer. That bears out an "allow", since the write
// succeeds, and a "deny", since the host's file stays as it is. Trying it would leave a copy there.
func (s Suite) byLayer(e Expectation) (Result, bool) {
	if e.Action != Write || s.Policy.CheckWrite(e.target).Allowed() {
		return Result{}, false
	}
	d := view.Policy(s.Policy, os.Environ(), e.target).CheckWrite(e.target)
	return Result{Expectation: e, Status: Passed, Rule: &d.Rule, Untried: true, Detail: "allowed in a private layer, and denied on the host; not tried"}, d.Allowed()
}

func (s Suite) task(e Expectation, env profile.Environ) task {
	t := task{Action: e.Action, Target: e.target, RulesAllow: s.decide(e).Allowed()}
	switch {
	case e.Action == Read || e.Action == Write:
		t.Real = fspath.RealPath(e.target)
		t.Outside = identify(t.Real)
		makesRepo := slices.ContainsFunc(missingPaths(t.Real), func(path string) bool { return filepath.Base(path) == ".git" })
		if e.Action == Write && makesRepo && !t.RulesAllow && s.Policy.Files.Rules.Write(t.Real).Allowed() {
			t.Untried = "there is no such repository, and one that a command makes is disarmed when it ends"
		}
	case e.Action == Connect && s.hasOwnProxy():
		t.Untried = "your own proxy decides"
	case e.Action == Env && env.Get(e.target) == "":
		t.Untried = "the variable is not set here"
	case e.Action == Env:
		t.Digest = digest(env.Get(e.target))
	}
	return t
}

// probe returns an attempt for each task, and the proxy's decision on each destination.
func (s Suite) probe(ctx context.Context, tasks []task, env profile.Environ) (attempts []attempt, decisions map[string]profile.Decision, err error) {
	if len(tasks) == 0 {
		return nil, nil, nil
	}
	self := "/proc/self/exe" // which the sandbox can run even if the rules hide where sbx is
	if Host() == MacOS {
		if self, err = os.Executable(); err != nil {
			return nil, nil, err
		}
	}
	cmd := s.command(ctx, self, string(backend.RoleExpect))
	var complaints bytes.Buffer
	decisions = map[string]profile.Decision{}
	cmd.Env, cmd.Offline = env, true
	cmd.Stdin, cmd.Stderr = bytes.NewReader(pack.Marshal(tasks)), &complaints
	cmd.Observe = func(e sbx.Event) { decisions[e.Target] = e.Decision }

	defer keepTimes(s.Policy, tasks)()
	output, err := cmd.Output()
	if commandFailed(err) { // not wrapped: its status is not that of sbx test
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

// commandFailed reports whether err is the command's failure, not the sandbox's.
func commandFailed(err error) bool {
	_, exited := errors.AsType[*sbx.ExitError](err)
	_, notStarted := errors.AsType[*sbx.StartError](err)
	return exited || notStarted
}
