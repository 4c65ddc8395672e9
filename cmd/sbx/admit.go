package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"sbx"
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

// A job is what sbx run was asked to run.
type job struct {
	args []string
	// line is what the rules are tried on.
	line string
	// isScript says that line is shell code, and args the shell that runs it.
	isScript bool
}

func program(args []string) job { return job{args: args, line: shell.Join(args)} }

// admit enforces the deny rules and, given a mode, the whole permission flow.
func (j job) admit(cmd *sbx.Cmd, policy *profile.Policy, mode permit.Mode) error {
	if mode == "" {
		if d, forbidden := permit.Forbidden(policy, j.line); forbidden {
			return j.refuse(cmd, policy, d)
		}
		return nil
	}
	if _, err := permit.ChooseMode(policy, mode); err != nil {
		return err
	}
	judge := &permit.Judge{Policy: policy, Mode: mode, Env: os.Environ()}
	d := judge.Decide(permit.Call{Tool: "Bash", Subject: j.line, Input: permit.With("command", j.line)})
	if d.Verdict == profile.Ask {
		yes, err := terminal.Confirm(fmt.Sprintf("sbx: %s\nsbx: run `%s`? [y/N] ", text.Escape(d.Why()), text.Escape(j.line)))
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

// record takes a checkpoint if that was asked for, or the settings want one before each run.
func (j job) record(policy *profile.Policy, asked bool) (err error) {
	if asked || policy.Checkpoints.BeforeRun {
		_, err = checkpoint.Record(policy, j.line, os.Stderr)
	}
	return err
}

func (j job) refuse(cmd *sbx.Cmd, policy *profile.Policy, d permit.Decision) error {
	printNotices(policy.Notices)
	d.Verdict = profile.Deny
	j.observe(cmd, report.Run, d.Decision)
	report.Line(os.Stderr, "refused: "+d.Why(), d.Hint)
	return exitStatus(sbx.ExitRefused)
}

func (j job) observe(cmd *sbx.Cmd, op report.Op, d profile.Decision) {
	if cmd.Observe != nil {
		cmd.Observe(sbx.Event{Time: time.Now(), Op: op, Target: j.line, Decision: d})
	}
}

// leaveIfExcluded replaces this process with the job if excludedCommands covers all of it.
func (j job) leaveIfExcluded(cmd *sbx.Cmd, policy *profile.Policy) error {
	if len(policy.Permissions.ExcludedCommands) == 0 {
		return nil
	}
	env, args := policy.SafePath(environ.WithoutSecrets(os.Environ(), policy)), j.args
	if j.isScript {
		args = []string{args[0], "-c", "--", j.line} // no profile may add to $PATH
	}
	rules, err := permit.Excluded(policy, env, j.line)
	if err == nil && rules == nil {
		return nil
	}
	var path string
	if err == nil {
		path, err = programOutside(cmd, policy, env, args[0])
	}
	if err != nil {
		report.Line(os.Stderr, "staying in the sandbox despite excludedCommands: "+err.Error(), "")
		return nil
	}
	printNotices(policy.Notices)
	for _, rule := range rules {
		report.Line(os.Stderr, "running outside the sandbox: "+rule.String(), "")
		j.observe(cmd, report.RunUnsandboxed, profile.Decision{Verdict: profile.Allow, Rule: rule})
	}
	cmd.Prepare()() // it must not be left as a child of the program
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
