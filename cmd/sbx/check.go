package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/text"
	"sbx/profile"
)

func defineCheck(flags *pflag.FlagSet) func([]string) error {
	asked := modeFlag(flags, "mode", "judge in this `mode`, not the settings' defaultMode")
	asJSON := flags.Bool("json", false, "print JSON")
	settings := settingsFlags(flags)
	return func(args []string) error {
		call, err := readCall(args)
		if err != nil {
			return err
		}
		policy, err := profile.Load(*settings)
		if err != nil {
			return err
		}
		mode, err := permit.ChooseMode(policy, *asked)
		if err != nil {
			return err
		}
		d := (&permit.Judge{Policy: policy, Mode: mode, Env: os.Environ()}).Decide(call)
		if *asJSON {
			err = printJSON(struct {
				permit.Decision
				Mode permit.Mode `json:"mode"`
			}{d, mode})
		} else {
			printDecision(d)
		}
		printNotices(policy.Notices)
		// A run keeps quiet about these, as they do not change the sandbox.
		for _, e := range policy.Entries {
			if e.Setting == "permissions.allow" && e.Ignored != "" && !d.Allowed() && strings.HasPrefix(e.Text, string(call.Kind())) {
				printNotices([]profile.Notice{{Text: e.String() + " is ignored: " + e.Ignored}})
			}
		}
		switch {
		case err != nil || d.Allowed():
			return err
		case d.Verdict == profile.Ask:
			return exitStatus(2)
		}
		return exitStatus(1)
	}
}

// readCall takes the tool's main parameter, or all of them as a JSON object.
func readCall(args []string) (permit.Call, error) {
	const usage = `sbx check Bash 'git push', sbx check Read PATH, or sbx check TOOL '{"name": "value"}'`
	if len(args) == 0 || len(args) > 2 || args[0] == "" {
		return permit.Call{}, hinted(errors.New("check takes a tool and its input, as one argument"), usage)
	}
	tool, input := args[0], permit.Input{}
	// No rule would match it, which would read as a verdict.
	if tool == strings.ToLower(tool) && !strings.Contains(tool, "_") {
		return permit.Call{}, hinted(fmt.Errorf("%q is not a tool: a tool's name starts with a capital letter", tool),
			jsonfile.DidYouMean(tool, []string{"Bash", "Read", "Edit", "Write", "Grep", "Glob", "WebFetch"}))
	}
	if len(args) == 2 && (!strings.HasPrefix(strings.TrimSpace(args[1]), "{") || json.Unmarshal([]byte(args[1]), &input) != nil) {
		if field := permit.MainField(tool); field != "" {
			input = permit.With(field, args[1])
		} else if strings.HasPrefix(args[1], "{") {
			return permit.Call{}, hinted(errors.New("the input is not a JSON object"), usage)
		}
	}
	call, err := permit.NewCall(tool, input)
	if err != nil {
		return call, hinted(err, usage)
	}
	return call, nil
}

func printDecision(d permit.Decision) {
	fmt.Println(d.Verdict)
	fmt.Println(text.Escape(fmt.Sprintf("rule: %v (%s)", d.Rule, d.Rule.Scope)))
	if d.Part != "" {
		fmt.Println(text.Escape(fmt.Sprintf("part: %.200s", d.Part)))
	}
	if d.Hint != "" {
		fmt.Println(text.Escape("hint: " + d.Hint))
	}
}
