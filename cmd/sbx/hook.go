package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/hook"
	"sbx/cmd/sbx/internal/job"
	"sbx/internal/checkpoint"
	"sbx/internal/fspath"
	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

// exitBlock is the one status on which every agent blocks the call. A Go program that panics exits with it too.
const exitBlock = 2

func defineHook(flags *pflag.FlagSet) func([]string) error {
	scope := flags.String("scope", "user", "install in the agent's user, project or local `settings`")
	dryRun := flags.Bool("dry-run", false, "print the files as they would be, and change nothing")
	noCheckpoints := flags.Bool("no-checkpoints", false, "do not record the workspace at each prompt")
	beside := flags.StringArray("beside", nil, "work beside the hook with this `command`, which you vouch never rewrites a call")
	yes := flags.BoolP("yes", "y", false, "with no agent named, install for all that are found, and do not ask")
	return func(args []string) error {
		in := hook.Installation{Scope: profile.Scope(*scope), Checkpoints: !*noCheckpoints, Beside: *beside}
		switch {
		case len(args) == 1 && args[0] == "install":
			return offerHooks(in, *dryRun, *yes)
		case len(args) == 2 && args[0] == "install":
			return installHooks(args[1], in, *dryRun)
		case len(args) == 2 && args[0] == "uninstall":
			return uninstallHooks(args[1], in, *dryRun)
		case len(args) != 1 || strings.HasSuffix(args[0], "install"):
			return block(hinted(errors.New("hook takes an agent's name"), "one of "+strings.Join(hook.Names(), ", ")))
		}
		return block(answerHook(args[0], !*noCheckpoints, *beside))
	}
}

// block prints a failure, and gives it the status that blocks the call.
func block(err error) error {
	if refusal, ok := errors.AsType[hook.Refusal](err); ok {
		fmt.Fprintln(os.Stderr, refusal)
	} else if exitCode(err) == 0 {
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
		Agent: agent, Env: os.Environ(), Self: self, Beside: beside, AgentPID: job.AgentPID, Enclosed: isEnclosed(),
		SetPatience: func(d time.Duration) { deadline.Reset(d) },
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
	changes, err := in.Install(dryRun)
	if err != nil {
		return err
	}
	printChanges(changes, dryRun, "sbx's hooks are already in %s.\n", "Installed sbx's hooks in %s.\n",
		`Claude Code's own sandbox is off, as sbx cannot start inside it; sbx enforces the rest of "sandbox".`)
	for _, found := range hook.Examine(policy, in.Env, in.Program) {
		if found.Agent.Name == in.Agent.Name && found.Err != nil && !dryRun {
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
	changes, err := in.Uninstall(dryRun)
	if err == nil {
		printChanges(changes, dryRun, "%s has no hooks of sbx's.\n", "Removed sbx's hooks from %s.\n", "Claude Code's own sandbox is back on.")
	}
	return err
}

// offerHooks installs for each agent that is found without a hook of its own, if the person agrees.
func offerHooks(in hook.Installation, dryRun, yes bool) error {
	policy, err := profile.Load(profile.Options{})
	if err != nil {
		return err
	}
	self, _ := executable() // installing reports that
	findings := hook.Examine(policy, os.Environ(), self)
	if len(findings) == 0 {
		return hinted(errors.New("found no agent on this machine"), "name one of "+strings.Join(hook.Names(), ", "))
	}
	var offered []string
	var failed bool
	for _, found := range findings {
		name := found.Agent.Installer().Name
		if found.File != "" && !found.Borrowed {
			fmt.Printf("%s has sbx's hooks, in %s.\n", found.Agent, text.Escape(found.File))
		} else if !slices.Contains(offered, name) {
			offered = append(offered, name)
		}
	}
	for _, name := range offered {
		if !yes && !dryRun {
			if agreed, err := terminal.Confirm("Sandbox the commands of " + name + "? [y/N] "); err != nil {
				return hinted(fmt.Errorf("found %s, and there is no terminal to ask on", strings.Join(offered, ", ")), "name one, or add --yes for all")
			} else if !agreed {
				continue
			}
		}
		failed = exitCode(installHooks(name, in, dryRun)) != 0 || failed // one agent's broken settings do not stop the rest
	}
	if failed {
		return exitStatus(sbx.ExitFailed)
	}
	return nil
}

// locateHooks fills in what the flags do not say.
func locateHooks(agent string, in hook.Installation) (_ hook.Installation, err error) {
	if in.Agent, err = hook.ParseAgent(agent); err != nil {
		return in, err
	}
	in.Agent, in.Env = in.Agent.Installer(), os.Environ()
	if in.Places, err = profile.Locate(in.Env, "", ""); err != nil {
		return in, err
	}
	in.Program, err = executable()
	return in, err
}

func printChanges(changes []hook.Change, dryRun bool, same, done, flipped string) {
	var files []string
	for _, c := range changes {
		if dryRun {
			fmt.Print(string(c.Text))
			report.Line(os.Stderr, "that is how "+c.File+" would be; nothing was changed", "")
		} else if c.Changed {
			files = append(files, text.Escape(c.File))
		}
	}
	switch last := changes[len(changes)-1]; {
	case dryRun:
	case files == nil:
		fmt.Printf(same, text.Escape(last.File))
	default:
		if fmt.Printf(done, strings.Join(files, ", ")); last.Flipped {
			fmt.Println(flipped)
		}
	}
}

// lastingName prefers a package manager's link on $PATH, which survives an upgrade, to the binary's own path.
func lastingName(policy *profile.Policy, self string) string {
	if link, err := exec.LookPath("sbx"); err == nil && fspath.RealPath(link) == self && !policy.Plantable(link) {
		return link
	}
	return self
}
