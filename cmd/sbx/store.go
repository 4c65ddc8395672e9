package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/changes"
	"sbx/internal/checkpoint"
	"sbx/internal/progress"
	"sbx/internal/report"
	"sbx/profile"
)

// What checkpoint, diff and rewind share.

// storeFlags declares the flags of sbx run, so that a command line can be
// reused, and lists only those that bear on checkpoints.
func storeFlags(flags *pflag.FlagSet) *profile.Options {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.SortFlags = false
	settings := settingsFlags(all)
	all.VisitAll(func(f *pflag.Flag) {
		f.Hidden = f.Name != "workspace" && f.Name != "settings" && f.Name != "setting-sources"
		flags.AddFlag(f)
	})
	return settings
}

func withStore(settings profile.Options, do func(*checkpoint.Store, *profile.Policy) error) error {
	policy, err := profile.Load(settings)
	if err != nil {
		return err
	}
	printNotices(policy.Notices)
	s, err := checkpoint.Open(policy, os.Stderr)
	if err != nil {
		return err
	}
	defer s.Close()
	return do(s, policy)
}

func optionalID(args []string) (checkpoint.ID, error) {
	if len(args) == 0 {
		return checkpoint.Newest, nil
	}
	id, err := checkpoint.ParseID(args[0])
	if err != nil {
		return 0, err
	}
	return id, noArguments(args[1:])
}

// idAndPaths reads "[ID] [-- PATH...]".
func idAndPaths(flags *pflag.FlagSet, args []string) (id checkpoint.ID, paths []string, err error) {
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		args, paths = args[:dash], args[dash:]
		if len(paths) == 0 {
			// As from an empty variable. It must not come to mean everything.
			return 0, nil, errors.New("no path after --")
		}
	}
	if id, err = optionalID(args); err != nil {
		return 0, nil, hinted(err, "`sbx checkpoint list` shows the numbers, and paths go after --")
	}
	return id, paths, nil
}

func newPrinter(d *checkpoint.Diff, policy *profile.Policy, out *os.File) *changes.Printer {
	shown := progress.IsTerminal(out)
	return &changes.Printer{Diff: d, Policy: policy, Terminal: shown, Colour: shown && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// noteGaps says where undoing the changes would not give the state at the checkpoint.
func noteGaps(d *checkpoint.Diff) {
	if d.From.NotCovered != "" {
		report.Line(os.Stderr, fmt.Sprintf("checkpoint %d does not cover %s, so a rewind changes nothing there", d.From.ID, d.From.NotCovered), "")
	}
	if d.From.Changing != "" {
		report.Line(os.Stderr, fmt.Sprintf("checkpoint %d has %s as read while being written", d.From.ID, d.From.Changing), "")
	}
	if d.GitDir != "" {
		report.Line(os.Stderr,
			fmt.Sprintf("the history in %s has changed too, and a rewind does not write there: it is outside the workspace", d.GitDir),
			fmt.Sprintf("`sbx checkpoint extract-git %d DIR` gives a copy of it as it was", d.From.ID))
	}
}
