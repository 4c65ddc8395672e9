package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/changes"
	"sbx/internal/checkpoint"
	"sbx/internal/progress"
	"sbx/internal/report"
	"sbx/internal/text"
	"sbx/profile"
)

func defineCheckpoint(flags *pflag.FlagSet) func([]string) error {
	label := flags.StringP("message", "m", "", "label the checkpoint with `text`")
	asJSON := flags.Bool("json", false, "list: print JSON")
	keep := flags.Uint("keep", 0, "prune: keep only the newest `n`")
	settings := storeFlags(flags)
	return func(args []string) error {
		action := ""
		if len(args) > 0 {
			action, args = args[0], args[1:]
		}
		var do func(*checkpoint.Store) error
		switch action {
		case "":
		case "list":
			do = func(s *checkpoint.Store) error { return listCheckpoints(s, *asJSON) }
		case "prune":
			n := checkpoint.KeepAll
			if flags.Changed("keep") {
				n = int(min(*keep, 1<<31))
			}
			do = func(s *checkpoint.Store) error { return pruneCheckpoints(s, n) }
		case "verify":
			do = verifyCheckpoints
		case "extract-git":
			do = func(s *checkpoint.Store) error { return extractGit(s, args) }
		default:
			return hinted(fmt.Errorf("unexpected argument %q", action), "give a label with -m; the actions are list, prune, verify and extract-git")
		}
		for flag, owner := range map[string]string{"message": "", "json": "list", "keep": "prune"} {
			if flags.Changed(flag) && action != owner {
				return fmt.Errorf("--%s belongs to `%s`", flag, strings.TrimSpace("sbx checkpoint "+owner))
			}
		}
		if action != "extract-git" && len(args) > 0 {
			return noArguments(args)
		}
		if do == nil {
			return recordCheckpoint(*settings, *label)
		}
		return withStore(*settings, func(s *checkpoint.Store, _ *profile.Policy) error { return do(s) })
	}
}

func recordCheckpoint(settings profile.Options, label string) error {
	policy, err := profile.Load(settings)
	if err != nil {
		return err
	}
	printNotices(policy.News(false))
	c, err := checkpoint.Record(policy, label, os.Stderr)
	if err != nil {
		return err
	}
	fmt.Printf("Recorded checkpoint %d: %s, %s.\n", c.ID, changes.Count(int(c.Files), "file"), progress.Size(c.Bytes))
	return nil
}

func listCheckpoints(s *checkpoint.Store, asJSON bool) error {
	list, err := s.List()
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(list)
	case len(list) == 0:
		_, err := s.Get(checkpoint.Newest)
		report.Line(os.Stderr, err.Error(), hintOf(err))
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tRECORDED\tFILES\tSIZE\tLABEL")
	for _, c := range list {
		if c.Damaged {
			c.Label = "(damaged)"
		} else if c.NotCovered != "" {
			c.Label = "(partial) " + c.Label
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%s\n", c.ID, c.Time.Local().Format(time.DateTime), c.Files, progress.Size(c.Bytes), text.Escape(c.Label))
	}
	return table.Flush()
}

func pruneCheckpoints(s *checkpoint.Store, keep int) error {
	p, err := s.Prune(keep)
	if err == nil {
		fmt.Printf("Removed %s and freed %s. Kept %d, in %s.\n", changes.Count(p.Removed, "checkpoint"), progress.Size(p.Freed), p.Kept, progress.Size(p.Bytes))
	}
	return err
}

func verifyCheckpoints(s *checkpoint.Store) error {
	damage, err := s.Verify()
	if err != nil {
		return err
	}
	for _, d := range damage {
		fmt.Printf("Checkpoint %d is damaged, first at %s\n", d.ID, text.Escape(d.Path))
	}
	if len(damage) > 0 {
		return exitStatus(1)
	}
	fmt.Println("Every checkpoint is sound.")
	return nil
}

func extractGit(s *checkpoint.Store, args []string) error {
	if len(args) == 0 {
		return hinted(errors.New("no directory to write to"), "sbx checkpoint extract-git [ID] DIR")
	}
	to := args[len(args)-1]
	id, err := optionalID(args[:len(args)-1])
	if err != nil {
		return err
	}
	c, err := s.ExtractGit(id, to)
	if err == nil {
		fmt.Printf("Wrote the git directory of checkpoint %d to %s\n", c.ID, text.Escape(to))
	}
	return err
}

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
	printNotices(policy.News(false))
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
