package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/changes"
	"sbx/internal/checkpoint"
	"sbx/internal/keep"
	"sbx/internal/progress"
	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

func defineRewind(flags *pflag.FlagSet) func([]string) error {
	yes := flags.BoolP("yes", "y", false, "do not ask")
	force := flags.Bool("force", false, "go ahead even if a program has one of the files open for writing")
	settings := storeFlags(flags)
	return func(args []string) error {
		id, paths, err := idAndPaths(flags, args)
		if err != nil {
			return err
		}
		return withStore(*settings, func(s *checkpoint.Store, policy *profile.Policy) error {
			keep.StopIdle(policy.Places) // while a sandbox stands, protected paths are left alone
			plan, err := s.Plan(id, paths)
			if err != nil {
				return err
			}
			return rewind(s, policy, plan, checkpoint.Consent{Agreed: !*yes, Force: *force})
		})
	}
}

func rewind(s *checkpoint.Store, policy *profile.Policy, plan *checkpoint.Plan, consent checkpoint.Consent) error {
	if !plan.IsEmpty() {
		if err := showPlan(os.Stdout, plan, policy); err != nil {
			return err
		}
	}
	if consent.Agreed && !plan.IsEmpty() {
		if err := confirm(plan, policy); err != nil {
			return err
		}
	}
	undo, err := s.Rewind(plan, consent)
	if err != nil {
		return err
	}
	noteGaps(plan.Diff)
	hint := fmt.Sprintf("`sbx rewind %d` tries again", plan.From.ID)
	if undo != 0 {
		hint += fmt.Sprintf(", and `sbx rewind %d` undoes the rest", undo)
	}
	if failed := printProblems(plan); failed > 0 {
		return hinted(fmt.Errorf("%s could not be restored", changes.Count(failed, "path")), hint)
	}
	if undo == 0 {
		fmt.Printf("Nothing to restore from checkpoint %d. `sbx checkpoint list` shows the others.\n", plan.From.ID)
	} else {
		fmt.Printf("Rewound to checkpoint %d. To undo that: sbx rewind %d\n", plan.From.ID, undo)
	}
	return nil
}

func showPlan(out *os.File, plan *checkpoint.Plan, policy *profile.Policy) error {
	what := "Rewinding"
	if plan.Resumes != 0 {
		what = "Finishing the interrupted rewind"
	}
	about := plan.From.Time.Local().Format(time.DateTime)
	if plan.From.Label != "" {
		about += ", " + text.Escape(plan.From.Label)
	}
	fmt.Fprintf(out, "%s to checkpoint %d (%s) will:\n", what, plan.From.ID, about)
	return newPrinter(plan.Diff, policy, out).Plan(out, plan.Open)
}

// confirm asks on the terminal, never through a pipe: `yes |` is not a person.
// An agent's commands often have its terminal, but not as their input.
func confirm(plan *checkpoint.Plan, policy *profile.Policy) error {
	nobody := hinted(errors.New("nothing was restored, because there is no terminal to ask on"), "pass --yes to go ahead")
	if !progress.IsTerminal(os.Stdin) {
		return nobody
	}
	if !progress.IsTerminal(os.Stdout) {
		tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
		if err != nil {
			return nobody
		}
		defer tty.Close()
		if err := showPlan(tty, plan, policy); err != nil {
			return err
		}
	}
	switch yes, err := terminal.Confirm("The present state is recorded first. Go ahead? [y/N] "); {
	case err != nil:
		return nobody
	case !yes:
		report.Line(os.Stderr, "nothing was restored", "")
		return exitStatus(1)
	}
	return nil
}

func printProblems(plan *checkpoint.Plan) (n int) {
	for c := range plan.Changes() {
		if c.Problem == nil {
			continue
		}
		n++
		if n <= report.MaxLines {
			report.Line(os.Stderr, fmt.Sprintf("left %s as it is: %v", c.Path, c.Problem), "")
		}
	}
	return n
}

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
