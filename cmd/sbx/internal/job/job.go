// Package job decides what becomes of a command before any sandbox is built:
// whether the rules refuse it, record the workspace first, or let it run outside.
package job

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"sbx"
	"sbx/cmd/sbx/internal/allow"
	"sbx/internal/checkpoint"
	"sbx/internal/environ"
	"sbx/internal/permit"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/internal/shell"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

// A Job is what sbx was asked to run.
type Job struct {
	Args []string
	// Line is what the rules are tried on.
	Line string
	// isScript says that Line is shell code, and Args the shell that runs it.
	isScript bool
}

// ErrRefused is a refusal by the rules, of which the user has been told.
var ErrRefused = errors.New("refused")

// Program returns the Job that runs args as they are.
func Program(args []string) Job { return Job{Args: args, Line: shell.Join(args)} }

// ShellCall returns the job that gives a shell these arguments.
func ShellCall(args []string) Job {
	j := Program(append([]string{Bash()}, args...))
	// Code that is given arguments can only be judged along with them.
	if code, ok := shell.CodeOf(args); ok {
		j.Line, j.isScript = code, true
	}
	return j
}

// Bash is what agents write for. Without it there is sh.
func Bash() string {
	if _, err := exec.LookPath("bash"); err == nil {
		return "bash"
	}
	return "/bin/sh"
}

// Admit enforces the deny rules and, given a mode, the whole permission flow.
func (j Job) Admit(cmd *sbx.Cmd, policy *profile.Policy, mode permit.Mode) error {
	if mode == "" {
		if d, forbidden := permit.Forbidden(policy, j.Line); forbidden {
			return j.refuse(cmd, policy, d)
		}
		return nil
	}
	if _, err := permit.ChooseMode(policy, mode); err != nil {
		return err
	}
	judge := &permit.Judge{Policy: policy, Mode: mode, Env: os.Environ()}
	d := judge.Decide(permit.Call{Tool: "Bash", Subject: j.Line, Input: permit.With("command", j.Line)})
	if d.Verdict == profile.Ask {
		yes, err := terminal.Confirm(fmt.Sprintf("sbx: %s\nsbx: run `%s`? [y/N] ", text.Escape(d.Why()), text.Escape(j.Line)))
		if yes {
			d.Verdict = profile.Allow
		} else if errors.Is(err, terminal.ErrNobody) {
			d.Hint = "it needs a person's yes, and there is no terminal to ask on"
		}
	}
	if !d.Allowed() {
		return j.refuse(cmd, policy, d)
	}
	if mode == permit.DontAsk || mode == permit.Auto {
		policy.Network.NoPrompts = new(rules.Builtin("the "+string(mode)+" mode", ""))
	}
	return nil
}

// Record takes a checkpoint if that was asked for, or the settings want one before each run.
func (j Job) Record(policy *profile.Policy, asked bool) (err error) {
	if asked || policy.Checkpoints.BeforeRun {
		_, err = checkpoint.Record(policy, j.Line, os.Stderr)
	}
	return err
}

func (j Job) refuse(cmd *sbx.Cmd, policy *profile.Policy, d permit.Decision) error {
	report.Notices(os.Stderr, policy.News(cmd.Quiet))
	d.Verdict = profile.Deny
	j.observe(cmd, report.Run, d.Decision)
	report.Line(os.Stderr, "refused: "+d.Why(), d.Hint)
	return ErrRefused
}

func (j Job) observe(cmd *sbx.Cmd, op report.Op, d profile.Decision) {
	if cmd.Observe != nil {
		cmd.Observe(sbx.Event{Time: time.Now(), Op: op, Target: j.Line, Decision: d})
	}
}

// LeaveIfExcluded replaces this process with the job if excludedCommands covers all of it.
func (j Job) LeaveIfExcluded(cmd *sbx.Cmd, policy *profile.Policy) error {
	if len(policy.Permissions.ExcludedCommands) == 0 {
		return nil
	}
	env, args := policy.SafePath(environ.WithoutSecrets(os.Environ(), policy)), j.Args
	if j.isScript {
		args = []string{args[0], "-c", "--", j.Line} // no profile may add to $PATH
	}
	rules, err := permit.Excluded(policy, env, j.Line)
	if err == nil && rules == nil {
		return nil
	}
	self, _ := os.Executable() // its usual name still counts
	if slices.ContainsFunc(shell.Parse(j.Line).Commands, func(c *shell.Command) bool { return allow.IsCall(c, self) }) {
		err = errors.New("outside, `sbx allow` would need nobody's yes")
	}
	var path string
	if err == nil {
		path, err = programOutside(cmd, policy, env, args[0])
	}
	if err != nil {
		report.Line(os.Stderr, "staying in the sandbox despite excludedCommands: "+err.Error(), "")
		return nil
	}
	report.Notices(os.Stderr, policy.News(cmd.Quiet))
	for _, rule := range rules {
		report.Line(os.Stderr, "running outside the sandbox: "+rule.String(), "")
		j.observe(cmd, report.RunUnsandboxed, profile.Decision{Verdict: profile.Allow, Rule: rule})
	}
	cancel := cmd.Prepare()
	cancel() // a sandbox that was being built must not be left as a child of the program
	err = syscall.Exec(path, args, env)
	return &sbx.StartError{Err: fmt.Errorf("%s: %w", path, err), Code: sbx.ExitRefused}
}

// programOutside returns the program to run with no sandbox, or why it may not be.
func programOutside(cmd *sbx.Cmd, policy *profile.Policy, env profile.Environ, name string) (string, error) {
	if cmd.Timeout > 0 || cmd.MaxMemory > 0 || cmd.MaxProcs > 0 {
		return "", errors.New("its limits would not hold outside")
	}
	path, err := policy.FindProgram(env, name)
	if err == nil && path == "" {
		err = fmt.Errorf("%s was not found where no sandboxed command can write", name)
	}
	return path, err
}
