package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/hook"
	"sbx/internal/checkpoint"
	"sbx/internal/fspath"
	"sbx/internal/report"
	"sbx/internal/text"
	"sbx/profile"
)

// exitBlock is the one status on which every agent blocks the call. A Go program that panics exits with it too.
const exitBlock = 2

func defineHook(flags *pflag.FlagSet) func([]string) error {
	scope := flags.String("scope", "user", "install in the agent's user, project or local `settings`")
	dryRun := flags.Bool("dry-run", false, "print the settings file as it would be, and change nothing")
	noCheckpoints := flags.Bool("no-checkpoints", false, "do not record the workspace at each prompt")
	beside := flags.StringArray("beside", nil, "work beside the hook with this `command`, which you vouch never rewrites a call")
	return func(args []string) error {
		in := hook.Installation{Scope: profile.Scope(*scope), Checkpoints: !*noCheckpoints, Beside: *beside}
		switch {
		case len(args) == 2 && args[0] == "install":
			return installHooks(args[1], in, *dryRun)
		case len(args) == 2 && args[0] == "uninstall":
			return uninstallHooks(args[1], in, *dryRun)
		case len(args) != 1 || strings.HasSuffix(args[0], "install"):
			return block(hinted(errors.New("hook takes an agent's name"), "sbx hook install claude, or codex, gemini or cursor"))
		}
		return block(answerHook(args[0], !*noCheckpoints, *beside))
	}
}

// block prints a failure, and gives it the status that blocks the call.
func block(err error) error {
	if exitCode(err) == 0 {
		return nil
	}
	return exitStatus(exitBlock)
}

func answerHook(name string, checkpoints bool, beside []string) error {
	agent, err := hook.ParseAgent(name)
	if err != nil {
		return err
	}
	self, err := executable()
	if err != nil {
		return err
	}
	deadline := time.AfterFunc(hook.Patience, func() {
		report.Line(os.Stderr, "error: the hook ran out of time", "")
		os.Exit(exitBlock)
	})
	h := &hook.Hook{
		Agent: agent, Env: os.Environ(), Self: self, Beside: beside, SetPatience: func(d time.Duration) { deadline.Reset(d) },
		OnPrompt: func(policy *profile.Policy, prompt string) string {
			if !checkpoints {
				return ""
			}
			return checkpoint.AtPrompt(policy, prompt)
		},
	}
	reply, err := h.Answer(os.Stdin)
	if err != nil || reply == nil {
		return err
	}
	_, err = os.Stdout.Write(reply)
	return err
}

func executable() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func installHooks(agent string, in hook.Installation, dryRun bool) error {
	in, err := locateHooks(agent, in)
	if err != nil {
		return err
	}
	policy, err := profile.Load(profile.Options{})
	if err != nil {
		return err
	}
	in.Program = lastingName(policy, in.Program)
	notes := in.Notes(policy)
	switch change, err := in.Install(dryRun); {
	case err != nil:
		return err
	case dryRun:
		printDryRun(change)
	case !change.Changed:
		fmt.Printf("sbx's hooks are already in %s.\n", text.Escape(change.File))
	default:
		fmt.Printf("Installed sbx's hooks in %s.\n", text.Escape(change.File))
		if change.Flipped {
			fmt.Println(`Claude Code's own sandbox is off, as sbx cannot start inside it; sbx enforces the rest of "sandbox".`)
		}
	}
	for _, found := range hook.Examine(policy, in.Env, in.Program) {
		if found.Agent == in.Agent && found.Err != nil && !dryRun {
			notes = append(notes, profile.Notice{Text: found.Err.Error(), Hint: hintOf(found.Err)})
		}
	}
	printNotices(notes)
	return nil
}

// uninstallHooks reads no settings, so it works however broken they are.
func uninstallHooks(agent string, in hook.Installation, dryRun bool) error {
	in, err := locateHooks(agent, in)
	if err != nil {
		return err
	}
	switch change, err := in.Uninstall(dryRun); {
	case err != nil:
		return err
	case dryRun:
		printDryRun(change)
	case !change.Changed:
		fmt.Printf("%s has no hooks of sbx's.\n", text.Escape(change.File))
	default:
		fmt.Printf("Removed sbx's hooks from %s.\n", text.Escape(change.File))
		if change.Flipped {
			fmt.Println("Claude Code's own sandbox is back on.")
		}
	}
	return nil
}

// locateHooks fills in what the flags do not say.
func locateHooks(agent string, in hook.Installation) (_ hook.Installation, err error) {
	if in.Agent, err = hook.ParseAgent(agent); err != nil {
		return in, err
	}
	in.Env = os.Environ()
	if in.Places, err = profile.Locate(in.Env, "", ""); err != nil {
		return in, err
	}
	in.Program, err = executable()
	return in, err
}

func printDryRun(change hook.Change) {
	fmt.Print(string(change.Text))
	report.Line(os.Stderr, "that is how "+change.File+" would be; nothing was changed", "")
}

// lastingName prefers a package manager's link on $PATH, which survives an upgrade, to the binary's own path.
func lastingName(policy *profile.Policy, self string) string {
	if link, err := exec.LookPath("sbx"); err == nil && fspath.RealPath(link) == self && !policy.Plantable(link) {
		return link
	}
	return self
}
