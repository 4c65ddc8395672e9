package main

import (
	"os"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"sbx"
	"sbx/cmd/sbx/internal/job"
	"sbx/internal/backend"
	"sbx/internal/enclosing"
	"sbx/internal/environ"
	"sbx/internal/permit"
	"sbx/profile"
)

// runWithin is `sbx run` inside a sandbox, where no other can start. The job
// takes this process's place, unless it asks for more than the sandbox has.
func runWithin(outer *enclosing.Sandbox, flags *pflag.FlagSet, cmd *sbx.Cmd, j job.Job, mode permit.Mode) (err error) {
	rules := pflag.NewFlagSet("", pflag.ContinueOnError)
	settingsFlags(rules)
	flags.Visit(func(f *pflag.Flag) {
		if rules.Lookup(f.Name) == nil && !slices.Contains([]string{"command", "as-shell", "keep", "keep-for-agent", "owner", "percent-encoded", "quiet", "permission-mode"}, f.Name) {
			err = enclosing.Lacks("--" + f.Name)
		}
	})
	if err != nil {
		return err
	}
	policy, err := cmd.Policy()
	if err != nil {
		return err
	}
	if err := outer.Holds(cmd.Settings, policy); err != nil {
		return err
	}
	policy.Notices = nil // they are about a sandbox that is not built
	if err := j.Admit(cmd, policy, mode); err != nil {
		return err
	}
	return become(cmd.Args, environ.WithoutSecrets(os.Environ(), policy)) // one may have been set since the sandbox began
}

func isEnclosed() bool {
	outer := outerSandbox()
	return outer != nil && outer.Certain
}

// become replaces this process with a command, or fails as a sandbox that cannot start it does.
func become(args []string, env profile.Environ) error {
	path, err := environ.LookPath(args[0], env)
	if err == nil {
		err = syscall.Exec(path, args, env)
	}
	cannot := backend.NewExecError(args[0], path, err)
	if cannot.NotFound {
		return &sbx.StartError{Err: cannot, Code: sbx.ExitNotFound}
	}
	return &sbx.StartError{Err: cannot, Code: sbx.ExitRefused}
}
