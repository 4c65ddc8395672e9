package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"sbx/bwrap"
	"sbx/cmd/sbx/internal/expect"
	"sbx/internal/text"
	"sbx/profile"
	"sbx/seatbelt"
)

func defineProfile(flags *pflag.FlagSet) func([]string) error {
	target := platformFlag(flags, "print it for `system`, linux or macos (default: this one)")
	settings := settingsFlags(flags)
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		policy, err := profile.Load(*settings)
		if err != nil {
			return err
		}
		printNotices(policy.Notices)
		if *target == expect.MacOS {
			sbpl, err := seatbelt.Describe(policy)
			if err == nil {
				fmt.Print(sbpl)
			}
			return err
		}
		for _, option := range bwrap.Describe(policy) {
			for i, word := range option {
				option[i] = text.Escape(text.Quote(word))
			}
			fmt.Println(strings.Join(option, " "))
		}
		return nil
	}
}
