package main

import (
	"fmt"
	"os"
	"os/exec"

	"sbx/cmd/sbx/internal/hook"
	"sbx/internal/fspath"
	"sbx/internal/report"
	"sbx/internal/text"
	"sbx/profile"
)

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
