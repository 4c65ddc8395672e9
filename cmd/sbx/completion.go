package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

// The scripts know nothing of sbx's commands. At each Tab they ask `sbx completion --words`.
//
//go:embed completions
var completionScripts embed.FS

func defineCompletion(flags *pflag.FlagSet) func([]string) error {
	asked := flags.Bool("words", false, "for the scripts: complete the last of the arguments")
	flags.Lookup("words").Hidden = true
	return func(args []string) error {
		if *asked && len(args) > 0 {
			complete(args[:len(args)-1], args[len(args)-1]).print()
			return nil
		}
		script, err := completionScripts.ReadFile("completions/sbx." + strings.Join(args, " "))
		if err != nil {
			return errors.New("name one shell: bash, zsh or fish")
		}
		name := filepath.Base(os.Args[0])
		if name[0] == '-' || strings.TrimLeft(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_.+-") != "" {
			return fmt.Errorf("cannot complete a program named %q: use only letters, digits and _.+-", name)
		}
		fmt.Print(strings.ReplaceAll(string(script), "PROGRAM", name))
		return nil
	}
}

// A flagInfo is one flag as help shows it. value is "" for a switch.
type flagInfo struct{ name, short, value, usage string }

func (c command) flags() (all []flagInfo) {
	flags, _ := c.flagSet()
	flags.VisitAll(func(f *pflag.Flag) {
		if value, usage := pflag.UnquoteUsage(f); !f.Hidden {
			all = append(all, flagInfo{f.Name, f.Shorthand, value, usage})
		}
	})
	return all
}
