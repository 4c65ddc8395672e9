package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"sbx"
	"sbx/cmd/sbx/internal/job"
	"sbx/cmd/sbx/internal/learn"
	"sbx/internal/report"
)

func defineLearn(flags *pflag.FlagSet) func([]string) error {
	flags.SetInterspersed(false)
	settings := settingsFlags(flags)
	return func(args []string) error {
		if len(args) == 0 {
			return hinted(errors.New("no command to run"), "sbx learn -- CMD [ARG...]")
		}
		// Standard output is kept for the settings.
		cmd := &sbx.Cmd{
			Args: args, Settings: *settings, Stdin: os.Stdin, Stdout: os.Stderr, Stderr: os.Stderr,
			Messages: os.Stderr, Trace: true, Foreground: true, Confined: true,
			// With someone to ask, names resolve, and so the ports become known.
			Ask: func(context.Context, sbx.Question) sbx.Answer { return sbx.Unanswered },
		}
		policy, err := cmd.Policy()
		if err != nil {
			return err
		}
		if err := job.Program(args).Admit(cmd, policy, ""); err != nil {
			return err
		}
		lesson := learn.New(policy)
		cmd.Observe = lesson.Add
		if err := cmd.Start(); err != nil {
			return err
		}
		outcome := cmd.Wait()
		for _, left := range lesson.LeftOut() {
			report.Line(os.Stderr, "not suggesting "+left.String(), left.Hint)
		}
		if err := printJSON(lesson.Settings()); err != nil {
			return err
		}
		return outcome
	}
}
