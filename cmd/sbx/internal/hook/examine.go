package hook

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/shell"
	"sbx/profile"
)

// A Finding is how an installation stands in one workspace.
type Finding struct {
	Agent Agent
	// File is the settings file that holds sbx's hook.
	File string
	// Rewrites is set if the sandbox rests on the hook's rewrite, and not on the agent's shell.
	Rewrites bool
	// Err says why commands would be refused, or not be judged.
	Err error
}

// Examine returns a Finding for each agent that has sbx's hook.
func Examine(policy *profile.Policy, env profile.Environ, self string) (findings []Finding) {
	for _, agent := range agents {
		files, err := agent.settings(policy, env)
		found := Finding{Agent: agent, Err: err}
		var own *shell.Command
		for _, f := range files {
			for _, e := range f.beforeTool() {
				if whose, command := ownHook(e.Command, self); whose == agent {
					own, found.File = command, f.path
					found.Err = cmp.Or(found.Err, checkProgram(agent, command.Words[0].Value))
				}
			}
		}
		if own == nil {
			continue
		}
		h := &Hook{Agent: agent, Self: fspath.RealPath(own.Words[0].Value)}
		for i, arg := range own.Args() {
			if i > 0 && own.Args()[i-1] == "--beside" {
				h.Beside = append(h.Beside, arg)
			}
		}
		// The agent's environment is what its settings make it.
		for _, f := range files {
			if f.Env.Prefix != nil {
				h.Env = profile.Environ{PrefixVariable + "=" + f.prefix(), sessionVariable + "=any"}
			}
		}
		found.Err = cmp.Or(found.Err, checkHooksOn(files))
		if found.Rewrites = !h.isShell(); found.Rewrites {
			found.Err = cmp.Or(found.Err, h.checkRewrite(policy.Places, files, agent.shellTool()))
		}
		findings = append(findings, found)
	}
	return findings
}

func checkProgram(agent Agent, program string) error {
	if _, err := exec.LookPath(program); err != nil {
		return &profile.Error{Err: fmt.Errorf("its hook runs %s, which is gone", program), Hint: "run `sbx hook install " + string(agent) + "` again"}
	}
	return nil
}

func checkHooksOn(files []settingsFile) error {
	for _, f := range slices.Backward(files) {
		off, on := f.DisableAllHooks, f.HooksConfig.Enabled
		if off != nil && *off || on != nil && !*on {
			return &profile.Error{Err: errors.New(f.path + " turns all hooks off"), Hint: "remove disableAllHooks or hooksConfig.enabled there"}
		} else if off != nil || on != nil {
			break
		}
	}
	return nil
}
