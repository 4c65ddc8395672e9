package expect

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"sbx"
	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/profile"
)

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

func (s Suite) run(ctx context.Context, e Expectation) (Result, error) {
	if r, ok := s.byCommandRules(e); ok {
		return r, nil
	}
	r := Result{Expectation: e, Status: Failed, Detail: "succeeded"}
	cmd := s.command(ctx, e.args...)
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
	if err != nil && !commandFailed(err) {
		return r, err
	}
	got := profile.Allow
	if err != nil {
		got, r.Detail = profile.Deny, "failed: "+err.Error()
	}
	if got == profile.Deny && e.Want == profile.Deny {
		switch {
		case sbx.ExitCode(err) == sbx.ExitNotFound || r.Rule == nil && saysMissing(string(output)):
			got = unproven
			r.Detail += "; something is missing on this machine, which proves no refusal"
		case r.Rule == nil && admitted != nil: // as on a runner with no internet
			got, r.Rule = unproven, &admitted.Rule
			r.Detail += "; the sandbox refused nothing, and allowed " + admitted.Target
		}
	}
	if got == e.Want {
		r.Status, r.Hint = Passed, ""
	} else {
		r.Output = string(output)
	}
	return r, nil
}

func saysMissing(output string) bool {
	output = strings.ToLower(output)
	return strings.Contains(output, "no such file") || strings.Contains(output, "cannot find module")
}

const maxOutput = 4 << 10

// tail keeps the last bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-maxOutput))
	return len(p), nil
}

// keepTimes notes the directories in which the probe, or a placeholder of the
// sandbox's, may come and go. restore puts their modification times back.
func keepTimes(policy *profile.Policy, tasks []task) (restore func()) {
	type state struct {
		info  fs.FileInfo
		names []string
	}
	look := func(dir string) (s state) {
		entries, _ := os.ReadDir(dir) // what cannot be listed counts as empty, both times
		for _, e := range entries {
			s.names = append(s.names, e.Name())
		}
		s.info, _ = os.Lstat(dir) // nil if it is not there
		return s
	}
	before := map[string]state{}
	note := func(dir string) {
		if missing := missingPaths(dir); len(missing) > 0 {
			dir = fspath.Parent(missing[0])
		}
		if _, ok := before[dir]; !ok {
			before[dir] = look(dir)
		}
	}
	for _, t := range tasks {
		if t.Action == Write {
			note(t.Real)
		}
	}
	for _, r := range policy.Files.Rules.All() {
		if !r.Effect.Grants() && policy.Plantable(r.Base) {
			note(r.Base)
		}
	}
	return func() {
		for dir, was := range before {
			now := look(dir)
			// A directory whose entries differ was changed by somebody else.
			if os.SameFile(was.info, now.info) && now.info.IsDir() && !now.info.ModTime().Equal(was.info.ModTime()) && slices.Equal(was.names, now.names) {
				_ = os.Chtimes(dir, time.Time{}, was.info.ModTime()) // only its owner can
			}
		}
	}
}
