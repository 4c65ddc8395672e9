package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/internal/checkpoint"
	"sbx/internal/hook"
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
	return func(args []string) error {
		if len(args) == 2 && (args[0] == "install" || args[0] == "uninstall") {
			return editHooks(args[0] == "install", args[1], hook.Installation{Scope: profile.Scope(*scope), Checkpoints: !*noCheckpoints}, *dryRun)
		}
		if len(args) != 1 || strings.HasSuffix(args[0], "install") {
			return block(hinted(errors.New("hook takes an agent's name"), "sbx hook install claude, or codex, gemini or cursor"))
		}
		return block(answerHook(args[0], !*noCheckpoints))
	}
}

// block prints a failure, and gives it the status that blocks the call.
func block(err error) error {
	if exitCode(err) == 0 {
		return nil
	}
	return exitStatus(exitBlock)
}

func answerHook(name string, checkpoints bool) error {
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
		Agent: agent, Env: os.Environ(), Self: self, Allow: func(d time.Duration) { deadline.Reset(d) },
		OnPrompt: func(policy *profile.Policy, prompt string) error {
			if !checkpoints {
				return nil
			}
			// A workspace that is too broad to record is also read-only.
			if _, err := checkpoint.Record(policy, prompt, nil); !errors.Is(err, checkpoint.ErrTooBroad) {
				return err
			}
			return nil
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

func editHooks(install bool, name string, in hook.Installation, dryRun bool) (err error) {
	if in.Agent, err = hook.ParseAgent(name); err != nil {
		return err
	}
	in.Env = os.Environ()
	if in.Places, err = profile.Locate(in.Env, "", ""); err != nil {
		return err
	}
	if in.Program, err = executable(); err != nil {
		return err
	}
	// Uninstalling reads no settings, so it works however broken they are.
	edit, done, flipped := in.Uninstall, "Removed sbx's hooks from", "Claude Code's own sandbox is back on"
	var notes []profile.Notice
	if install {
		policy, err := profile.Load(profile.Options{})
		if err != nil {
			return err
		}
		in.Program = lastingName(policy, in.Program)
		edit, done, notes = in.Install, "Installed sbx's hooks in", in.Notes(policy)
		flipped = `Claude Code's own sandbox is off, as sbx cannot start inside it; sbx enforces the rest of "sandbox"`
	}
	change, err := edit(dryRun)
	file := text.Escape(change.File)
	switch {
	case err != nil:
		return err
	case dryRun:
		fmt.Print(string(change.Text))
		report.Line(os.Stderr, "that is how "+change.File+" would be; nothing was changed", "")
	case !change.Changed && install:
		fmt.Printf("sbx's hooks are already in %s.\n", file)
	case !change.Changed:
		fmt.Printf("%s has no hooks of sbx's.\n", file)
	default:
		if fmt.Printf("%s %s.\n", done, file); change.Flipped {
			fmt.Println(flipped + ".")
		}
	}
	printNotices(notes)
	return nil
}

// lastingName prefers a package manager's link on $PATH, which survives an upgrade, to the binary's own path.
func lastingName(policy *profile.Policy, self string) string {
	if link, err := exec.LookPath("sbx"); err == nil && profile.RealPath(link) == self && !policy.Plantable(link) {
		return link
	}
	return self
}
