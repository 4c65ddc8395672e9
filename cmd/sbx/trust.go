package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/fspath"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

func defineTrust(flags *pflag.FlagSet) func([]string) error {
	var workspace string
	workspaceFlag(flags, &workspace)
	revoke := flags.Bool("revoke", false, "stop trusting the workspace")
	dryRun := flags.Bool("dry-run", false, "only show what the settings would open")
	return func(args []string) error {
		switch {
		case len(args) > 0:
			return hinted(noArguments(args), "name another directory with --workspace")
		case *revoke && *dryRun:
			return errors.New("--revoke and --dry-run do not go together")
		case *revoke:
			return revokeTrust(workspace)
		}
		return grantTrust(workspace, *dryRun)
	}
}

func grantTrust(workspace string, dryRun bool) error {
	policy, err := profile.Load(profile.Options{Workspace: workspace})
	if err != nil {
		return err
	}
	name := text.Escape(policy.Places.Workspace)
	widening, approvals := policy.NeedsTrust()
	if len(widening)+len(approvals) == 0 {
		fmt.Printf("The settings in %s open nothing that needs trust.\n", name)
		return nil
	}
	fmt.Printf("The settings in %s:\n", name)
	// Locked entries are shown too: trust covers them if the lock ever goes.
	isLocked := func(e *profile.Entry) bool { return e.Ignored != "" }
	locked := slices.DeleteFunc(slices.Concat(widening, approvals), func(e *profile.Entry) bool { return !isLocked(e) })
	err = errors.Join(
		printEntries("Widen the sandbox:", slices.DeleteFunc(widening, isLocked)),
		printEntries("Approve without a prompt:", slices.DeleteFunc(approvals, isLocked)),
		printIgnored(locked),
	)
	if err != nil || dryRun {
		return err
	}
	if err := policy.GrantTrust(); err != nil {
		return err
	}
	fmt.Println("\nTrusted, until these entries change. To undo it: sbx trust --revoke")
	return nil
}

// revokeTrust reads no settings, so it works however broken they are.
func revokeTrust(workspace string) error {
	places, err := profile.Locate(os.Environ(), "", workspace)
	if err != nil {
		return err
	}
	was, err := profile.RevokeTrust(places)
	switch {
	case err != nil:
		return fmt.Errorf("revoking trust: %w", err)
	case was:
		fmt.Printf("%s is no longer trusted.\n", text.Escape(places.Workspace))
	default:
		fmt.Printf("%s was not trusted.\n", text.Escape(places.Workspace))
	}
	return nil
}

func defineInit(flags *pflag.FlagSet) func([]string) error {
	var workspace string
	workspaceFlag(flags, &workspace)
	extra := flags.StringSlice("preset", nil, "also turn on the preset of this `name`")
	hide := flags.Bool("hide-env", false, "hide the project's .env files from commands, without asking")
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		places, err := profile.Locate(os.Environ(), "", workspace)
		if err != nil {
			return err
		}
		envFiles := profile.EnvFiles(places.Workspace)
		names := strings.Join(envFiles, ", ")
		if len(envFiles) > 0 && !flags.Changed("hide-env") && !fspath.Exists(filepath.Join(places.Workspace, profile.ProjectFile)) {
			// With nobody to ask, they stay readable.
			*hide, _ = terminal.Confirm("Hide " + names + " from commands? A program that loads its settings from there will fail. [y/N] ")
		}
		var hidden []string
		if *hide {
			hidden = envFiles
		}
		path, presets, err := profile.WriteProjectFile(places.Workspace, *extra, hidden...)
		if err != nil {
			return err
		}
		if len(hidden) > 0 {
			defer fmt.Printf("It hides %s.\n", names)
		} else if len(envFiles) > 0 {
			defer fmt.Printf("Commands can read %s. To hide a file, add it to \"denyRead\" there.\n", names)
		}
		if len(presets) == 0 {
			fmt.Printf("Wrote %s. It opens nothing yet, as no toolchain was found.\n", text.Escape(path))
			return nil
		}
		fmt.Printf("Wrote %s with the presets: %s.\nWhat it opens counts once you run `%s`.\n", text.Escape(path), strings.Join(presets, ", "), text.Escape(places.TrustCommand()))
		return nil
	}
}
