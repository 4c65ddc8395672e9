package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/text"
	"sbx/profile"
)

func defineInit(flags *pflag.FlagSet) func([]string) error {
	var workspace string
	workspaceFlag(flags, &workspace)
	extra := flags.StringSlice("preset", nil, "also turn on the preset of this `name`")
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		places, err := profile.Locate(os.Environ(), "", workspace)
		if err != nil {
			return err
		}
		path, presets, err := profile.WriteProjectFile(places.Workspace, *extra)
		if err != nil {
			return err
		}
		if len(presets) == 0 {
			fmt.Printf("Wrote %s. It opens nothing yet, as no toolchain was found.\n", text.Escape(path))
			return nil
		}
		fmt.Printf("Wrote %s with the presets: %s.\nWhat it opens counts once you run `%s`.\n", text.Escape(path), strings.Join(presets, ", "), text.Escape(places.TrustCommand()))
		return nil
	}
}
