package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"sbx/bwrap"
	"sbx/internal/text"
	"sbx/profile"
)

func defineProfile(flags *pflag.FlagSet) func([]string) error {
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
		for _, option := range bwrap.Describe(policy) {
			for i, word := range option {
				option[i] = text.Escape(text.Quote(word))
			}
			fmt.Println(strings.Join(option, " "))
		}
		return nil
	}
}
