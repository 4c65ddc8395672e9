package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/changes"
	"sbx/internal/checkpoint"
	"sbx/internal/progress"
	"sbx/internal/report"
	"sbx/profile"
)

func defineDiff(flags *pflag.FlagSet) func([]string) error {
	stat := flags.Bool("stat", false, "only list the paths, with their counts of lines")
	settings := storeFlags(flags)
	return func(args []string) error {
		id, paths, err := idAndPaths(flags, args)
		if err != nil {
			return err
		}
		return withStore(*settings, func(s *checkpoint.Store, policy *profile.Policy) error {
			d, err := s.Diff(id, paths)
			if err != nil {
				return err
			}
			defer noteLostHistory(d)
			p := newPrinter(d, policy, os.Stdout)
			p.InsideGit = slices.ContainsFunc(paths, func(path string) bool { return strings.Contains("/"+path+"/", "/.git/") })
			if *stat {
				return p.Stat(os.Stdout)
			}
			return p.Unified(os.Stdout)
		})
	}
}

func newPrinter(d *checkpoint.Diff, policy *profile.Policy, out *os.File) *changes.Printer {
	shown := progress.IsTerminal(out)
	return &changes.Printer{Diff: d, Policy: policy, Terminal: shown, Colour: shown && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func noteLostHistory(d *checkpoint.Diff) {
	if d.GitDir != "" {
		report.Line(os.Stderr,
			fmt.Sprintf("the history in %s has changed too, and a rewind does not write there: it is outside the workspace", d.GitDir),
			fmt.Sprintf("`sbx checkpoint extract-git %d DIR` gives a copy of it as it was", d.From.ID))
	}
}
