package review

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sbx/profile"
)

const (
	requestVersion = 1
	maxAnswer      = 64 << 10
)

// A Request is what an outside reviewer reads.
type Request struct {
	Version   int                        `json:"version"`
	Tool      string                     `json:"tool"`
	Input     map[string]json.RawMessage `json:"input"`
	Dir       string                     `json:"cwd"`
	Workspace string                     `json:"workspace"`
}

type answer struct {
	Decision profile.Verdict `json:"decision"`
	Reason   string          `json:"reason"`
}

// Consult puts a call to the policy's reviewer program. If that gives no clear answer, a person is asked.
func Consult(policy *profile.Policy, env profile.Environ, tool string, input map[string]json.RawMessage) profile.Decision {
	d := profile.Decision{Rule: policy.Permissions.Reviewer.Rule}
	a, err := consult(policy, env, Request{requestVersion, tool, input, policy.Places.Dir, policy.Places.Workspace})
	if err != nil {
		a = answer{profile.Ask, "it gave no answer: " + err.Error()}
	}
	d.Verdict, d.Rule.Reason = a.Decision, fmt.Sprintf("%.1000s", a.Reason)
	return d
}

func consult(policy *profile.Policy, env profile.Environ, request Request) (a answer, err error) {
	reviewer := policy.Permissions.Reviewer
	// An agent's CLI would take the project's settings and instructions from these.
	env = policy.SafePath(env).Without("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CURSOR_PROJECT_DIR", "PWD")
	program, err := policy.FindProgram(env, reviewer.Command[0])
	if err != nil {
		return a, err
	} else if program == "" {
		return a, errors.New("the program was not found where no sandboxed command can write")
	}
	if i := slices.IndexFunc(reviewer.Command, func(arg string) bool { return filepath.IsAbs(arg) && policy.Tamperable(arg) }); i >= 0 {
		return a, fmt.Errorf("a sandboxed command could have written %s", reviewer.Command[i])
	}
	input, err := json.Marshal(request)
	if err != nil {
		return a, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), reviewer.Timeout)
	defer cancel()
	var output limited
	cmd := exec.CommandContext(ctx, program, reviewer.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = "/", env, bytes.NewReader(append(input, '\n')), &output
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return a, fmt.Errorf("it took more than %v", reviewer.Timeout)
	case err != nil:
		return a, err
	}
	if err := json.Unmarshal(output.data, &a); err != nil {
		return a, fmt.Errorf("its output is not one JSON object: %w", err)
	}
	if a.Decision != profile.Allow && a.Decision != profile.Ask && a.Decision != profile.Deny {
		return a, errors.New(`its "decision" is not allow, ask or deny`)
	}
	return a, nil
}

type limited struct{ data []byte }

func (l *limited) Write(p []byte) (int, error) {
	if len(l.data)+len(p) > maxAnswer {
		return 0, errors.New("it printed more than 64 KiB")
	}
	l.data = append(l.data, p...)
	return len(p), nil
}

const (
	maxInARow = 3
	maxInAll  = 20
)

// A Tally counts the reviewer's refusals in one conversation. A model that
// keeps being refused is stuck or probing, and either way needs a person.
type Tally struct {
	InARow int `json:"inARow"`
	InAll  int `json:"inAll"`
}

// Spent returns why the reviewer is no longer consulted, or "".
func (t Tally) Spent() string {
	switch {
	case t.InARow >= maxInARow:
		return fmt.Sprintf("the reviewer has refused %d calls in a row", maxInARow)
	case t.InAll >= maxInAll:
		return fmt.Sprintf("the reviewer has refused %d calls in this conversation", maxInAll)
	}
	return ""
}

// Count records a call's verdict, and whether the reviewer gave it.
func (t *Tally) Count(verdict profile.Verdict, reviewed bool) {
	switch {
	case t.Spent() != "":
	case verdict == profile.Deny && reviewed:
		t.InARow++
		t.InAll++
	case verdict == profile.Allow:
		t.InARow = 0
	}
}
