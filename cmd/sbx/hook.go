package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/hook"
	"sbx/internal/checkpoint"
	"sbx/internal/report"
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
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	return out.Encode(reply)
}

func executable() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
