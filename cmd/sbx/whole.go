package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/cmd/sbx/internal/hook"
	"sbx/cmd/sbx/internal/job"
	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/checkpoint"
	"sbx/internal/shortcut"
	"sbx/profile"
)

// settleFlag has sbx, inside a sandbox, make an agent's own directories and then become the command.
const settleFlag = "settle"

// withOwnHomes returns the arguments that run args after settling each agent whose preset is among the flags.
func withOwnHomes(args []string, settings profile.Options) ([]string, error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(settings.Presets))) {
		if hook.HomesOf(name) == nil {
			continue
		}
		// A client that took over from a shortcut would come here with the command running, and fail if that had removed its directory.
		shortcut.Own = nil
		places, err := profile.Locate(os.Environ(), settings.Dir, settings.Workspace)
		if err != nil {
			return nil, err
		}
		self, err := executable()
		if err != nil {
			return nil, err
		}
		args = append([]string{self, "run", "--" + settleFlag, filepath.Join(places.Cache, "agents", name), "--"}, args...)
	}
	return args, nil
}

func isWholeAgent(settings profile.Options) bool {
	return slices.ContainsFunc(settings.Presets, func(name string) bool { return hook.HomesOf(name) != nil })
}

// recordStart takes the one checkpoint of a whole agent. Its hook can take none: from inside, a command could ask
// for as many as it liked, and push the older ones out. As at a prompt, a failure does not stop the agent.
func recordStart(policy *profile.Policy, j job.Job) {
	if policy.Checkpoints.BeforeRun { // the run has had one
		return
	}
	if note := checkpoint.AtPrompt(policy, j.Line); note != "" {
		fmt.Fprintln(os.Stderr, note)
	}
}

// settle is the other side of [withOwnHomes]. The last part of root names the agent.
func settle(root string, args []string) error {
	env, err := ownhome.Make(hook.HomesOf(filepath.Base(root)), root, os.Environ())
	if err != nil {
		return err
	}
	return become(args, env)
}
