package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/view"
	"sbx/internal/text"
	"sbx/profile"
)

func defineWhy(flags *pflag.FlagSet) func([]string) error {
	settings := settingsFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		if len(args) != 2 {
			return hinted(errors.New("why takes an action and a target"), "sbx why read PATH|URL, sbx why write PATH|URL or sbx why connect HOST[:PORT]")
		}
		explain := explainOutside
		if outer := outerSandbox(); outer != nil {
			explain = outer.Explain
		}
		x, err := explain(*settings, profile.Action(args[0]), args[1])
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(x)
		} else {
			printExplanation(x)
		}
		if err == nil && !x.Allowed() {
			return exitStatus(1)
		}
		return err
	}
}

func explainOutside(settings profile.Options, action profile.Action, target string) (profile.Explanation, error) {
	policy, err := profile.Load(settings)
	if err != nil {
		return profile.Explanation{}, err
	} else if action == profile.ActionWrite {
		policy = view.Policy(policy, os.Environ(), target)
	}
	x, err := policy.Explain(action, target)
	if err == nil {
		printNotices(policy.News(false))
	}
	return x, err
}

func printExplanation(x profile.Explanation) {
	line := func(format string, args ...any) { fmt.Println(text.Escape(fmt.Sprintf(format, args...))) }
	switch x.Verdict {
	case profile.Allow:
		line("allowed: %s %s", x.Action, x.Target)
	case profile.Ask:
		line("denied: %s %s (unless a person is asked and agrees)", x.Action, x.Target)
	default:
		line("denied: %s %s", x.Action, x.Target)
	}
	line("rule: %v (%s)", x.Rule, x.Rule.Scope)
	for _, e := range x.Ignored {
		line("ignored: %v: %s", e.Rule, e.Ignored)
	}
	if x.Hint != "" {
		line("hint: %s", x.Hint)
	}
}
