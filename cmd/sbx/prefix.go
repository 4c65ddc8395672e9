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
	"sbx/cmd/sbx/internal/early"
	"sbx/cmd/sbx/internal/hook"
	"sbx/internal/report"
)

// calledAsPrefix reports whether Claude Code has given sbx a shell line. No flag can
// say so, as it starts MCP servers with the variable's whole value as the program.
func calledAsPrefix(argv []string) bool {
	return len(argv) == 2 && argv[0] == os.Getenv(hook.PrefixVariable) && argv[1] != "help" && !strings.HasPrefix(argv[1], "-") &&
		!slices.ContainsFunc(commands(), func(c command) bool { return c.name == argv[1] })
}

// runLine is Claude Code's shell. A command runs in the sandbox unless the hook, or the person, has let it out.
func runLine(text string) error {
	defer early.Abandon()
	if !hook.IsCommand(text, os.Environ()) {
		if args := hook.OwnArgs(text, os.Args[0]); args != nil {
			return dispatch(args) // which saves starting a shell, and sbx again, before every call
		}
		early.Abandon()
		return becomeShell("/bin/sh", text)
	}
	cmd := &sbx.Cmd{Stdout: os.Stdout, Stderr: os.Stderr, Messages: os.Stderr, Foreground: true, Dedicated: true}
	cancel := cmd.Prepare()
	defer cancel()
	shell, err := hook.OpenShell(os.Environ())
	if err != nil {
		return err
	}
	cmd.Settings.Workspace = shell.Workspace
	policy, err := cmd.Policy()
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
	case route == hook.Unsandboxed:
		cancel()
		os.Remove(line.DirFile) // if it stays, the line leaves it alone
		return becomeShell(agentsShell(), line.Outside())
	}
	// The deny rules are tried again, since another hook may have changed the command.
	job := shellCall([]string{"-c", "--", line.Command})
	if err := job.admit(cmd, policy, ""); err != nil {
		return err
	}
	if err := job.record(policy, false); err != nil {
		return err
	}
	if route == hook.Excluded {
		// It runs without the snapshot, whose aliases and $PATH could lead into the workspace.
		if err := dropStdin(); err != nil {
			return err
		}
		if err := job.leaveIfExcluded(cmd, policy); err != nil {
			return err
		}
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

// agentsShell returns the shell that Claude Code wrote its line for.
func agentsShell() string {
	if path := os.Getenv("SHELL"); strings.Contains(filepath.Base(path), "bash") || strings.Contains(filepath.Base(path), "zsh") {
		return path
	}
	return bash()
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
