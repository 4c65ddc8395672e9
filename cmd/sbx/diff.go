package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/checkpoint"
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
			defer noteGaps(d)
			p := newPrinter(d, policy, os.Stdout)
			p.InsideGit = slices.ContainsFunc(paths, func(path string) bool { return strings.Contains("/"+path+"/", "/.git/") })
			if *stat {
				return p.Stat(os.Stdout)
			}
			return p.Unified(os.Stdout)
		})
	}
}
