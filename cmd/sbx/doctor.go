package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/doctor"
	"sbx/internal/text"
)

func defineDoctor(flags *pflag.FlagSet) func([]string) error {
	asJSON := flags.Bool("json", false, "print JSON")
	settings := settingsFlags(flags)
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		result := doctor.Examine(*settings)
		if *asJSON {
			if err := printJSON(result); err != nil {
				return err
			}
		} else {
			printChecks(result.Checks)
		}
		if !result.OK {
			return exitStatus(1)
		}
		return nil
	}
}

func printChecks(checks []doctor.Check) {
	for _, c := range checks {
		fmt.Printf("%-7s %-19s %s\n", c.Status, c.Name, text.Escape(c.Detail))
		if c.Fix != "" {
			fmt.Printf("%-27s fix: %s\n", "", text.Escape(c.Fix))
		}
	}
}
