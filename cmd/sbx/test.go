package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/expect"
	"sbx/profile"
)

func defineTest(flags *pflag.FlagSet) func([]string) error {
	target := platformFlag(flags, "test for `system`; on Linux, macos is simulated (default: this one)")
	format := flags.String("format", "text", "print text, json or junit")
	settings := settingsFlags(flags)
	return func(files []string) error {
		if len(files) == 0 {
			return hinted(errors.New("no file of expectations"), "write one with lines such as `deny read ~/.ssh/id_ed25519`, and run sbx test FILE")
		} else if *format != "text" && *format != "json" && *format != "junit" {
			return hinted(fmt.Errorf("unknown format %q", *format), "it is text, json or junit")
		}
		policy, err := profile.Load(*settings)
		if err != nil {
			return err
		}
		var all []expect.Expectation
		for _, file := range files {
			some, err := expect.ReadFile(file, policy)
			if err != nil {
				return err
			}
			all = append(all, some...)
		}
		printNotices(policy.Notices)
		// So that the sandbox is tidied away, as it would not be if the signal ended sbx.
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		report, err := expect.Suite{Settings: *settings, Policy: policy}.Test(ctx, *target, all)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		if err := printReport(report, *format); err != nil || report.OK {
			return err
		}
		return exitStatus(1)
	}
}

func printReport(report expect.Report, format string) error {
	out := report.Text()
	switch format {
	case "json":
		return printJSON(report)
	case "junit":
		out = report.JUnit()
	}
	_, err := fmt.Print(out)
	return err
}
