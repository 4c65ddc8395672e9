package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx"
	"sbx/cmd/sbx/internal/hook"
	"sbx/cmd/sbx/internal/job"
	"sbx/internal/report"
	"sbx/profile"
)

// arguments returns sbx's own arguments. Called as sbx-shell, it takes a shell's, and none of them is a flag of sbx's.
func arguments(argv []string) []string {
	name, login := strings.CutPrefix(filepath.Base(argv[0]), "-")
	if name != "sbx-shell" {
		return argv[1:]
	}
	args := []string{"run", "--as-shell"}
	if workspace := os.Getenv("SBX_WORKSPACE"); workspace != "" {
		args = append(args, "--workspace", workspace)
	}
	args = append(args, "--")
	if login {
		args = append(args, "-l")
	}
	return append(args, argv[1:]...)
}

// shellEnviron names a real shell in $SHELL, since sbx cannot start again inside the sandbox.
func shellEnviron() []string {
	path, _ := exec.LookPath(job.Bash()) // then nothing will run
	return profile.Environ(os.Environ()).With(path, "SHELL")
}

// calledAsPrefix reports whether Claude Code has given sbx a shell line. No flag can
// say so, as it starts MCP servers with the variable's whole value as the program.
func calledAsPrefix(argv []string) bool {
	return len(argv) == 2 && argv[0] == os.Getenv(hook.PrefixVariable) && argv[1] != "help" && !strings.HasPrefix(argv[1], "-") &&
		!slices.ContainsFunc(commands(), func(c command) bool { return c.name == argv[1] })
}

// runLine is Claude Code's shell. A command runs in the sandbox unless the hook, or the person, has let it out.
func runLine(text string) error {
	if !hook.IsCommand(text, os.Environ()) {
		if args := hook.OwnArgs(text, os.Args[0]); args != nil {
			return dispatch(args) // which saves starting a shell, and sbx again, before every call
		}
		return becomeShell("/bin/sh", text)
	}
	cmd := &sbx.Cmd{Stdout: os.Stdout, Stderr: os.Stderr, Messages: os.Stderr, Foreground: true, Dedicated: true}
	if isEnclosed() { // Claude Code is in a sandbox itself, and so are its commands
		return becomeShell(agentsShell(), text)
	}
	job.KeepForAgent(cmd)
	shell, err := hook.OpenShell(os.Environ())
	if err != nil {
		return err
	}
	cmd.Settings.Workspace = shell.Workspace
	defer cmd.Prepare()()
	policy, err := loadForCall(cmd.Settings)
	if err != nil {
		return err
	}
	line := hook.ParseLine(text)
	route, why, err := shell.Route(policy, line.Command)
	switch {
	case err != nil:
		return err
	case why != "":
		report.Line(os.Stderr, "staying in the sandbox: "+why, "")
	case route == hook.Allowing:
		return shell.Allow(os.Environ(), os.Stdout)
	case route == hook.Unsandboxed:
		os.Remove(line.DirFile) // if it stays, the line leaves it alone
		return becomeShell(agentsShell(), line.Outside())
	}
	// The deny rules are tried again, since another hook may have changed the command.
	j := job.ShellCall([]string{"-c", "--", line.Command})
	if err := j.Admit(cmd, policy, ""); err != nil {
		return err
	}
	if policy.Checkpoints.BeforeRun || route == hook.Excluded {
		if policy, err = cmd.Policy(); err != nil {
			return err
		}
	}
	if err := j.Record(policy, false); err != nil {
		return err
	}
	if route == hook.Excluded {
		// It runs without the snapshot, whose aliases and $PATH could lead into the workspace.
		if err := dropStdin(); err != nil {
			return err
		}
		if err := j.LeaveIfExcluded(cmd, policy); err != nil {
			return err
		}
	}
	tuneRuntime(policy)
	if line.Script, err = line.Inside(policy); err != nil {
		return err
	}
	if line.DirFile == "" {
		cmd.Args = []string{agentsShell(), "-c", "--", line.Script}
		return cmd.Run()
	}
	dir, err := hook.NewDirReport(policy)
	if err != nil {
		return err
	}
	cmd.Args = []string{agentsShell(), "-c", "--", dir.After(line.Script)}
	return cmp.Or(cmd.Run(), dir.WriteFile(line.DirFile))
}

// loadForCall returns a policy that can judge a kept command, and searches for nothing. The keeper has the one for the sandbox.
func loadForCall(settings profile.Options) (*profile.Policy, error) {
	settings.ForCalls, settings.SearchLater = true, true
	return profile.Load(settings)
}

// agentsShell returns the shell that Claude Code wrote its line for.
func agentsShell() string {
	if path := os.Getenv("SHELL"); strings.Contains(filepath.Base(path), "bash") || strings.Contains(filepath.Base(path), "zsh") {
		return path
	}
	return job.Bash()
}

func becomeShell(name, code string) error {
	path, err := exec.LookPath(name)
	if err == nil {
		err = syscall.Exec(path, []string{name, "-c", code}, os.Environ())
	}
	return fmt.Errorf("starting %s: %w", name, err)
}

// dropStdin does what the line's "< /dev/null" would have: Claude Code never closes a command's input.
func dropStdin() error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	return unix.Dup2(int(null.Fd()), 0)
}
