package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/view"
	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/report"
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
		settings.ForCalls = true
		policy, err := profile.Load(*settings)
		if err != nil {
			return err
		}
		mode, err := permit.ChooseMode(policy, *asked)
		if err != nil {
			return err
		}
		if v := view.ForTool(policy, os.Environ(), call); v != nil {
			defer v.Close()
			if call.Subject, policy, err = v.Follow(call); err != nil {
				return err
			}
		}
		d := (&permit.Judge{Policy: policy, Mode: mode, Env: os.Environ(), NarrowsGrep: true}).Decide(call)
		if *asJSON {
			err = printJSON(struct {
				permit.Decision
				Mode permit.Mode `json:"mode"`
			}{d, mode})
		} else {
			printDecision(d)
		}
		printNotices(policy.News(false))
		if !d.Allowed() {
			printIgnoredAllows(policy, call.Kind())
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

// printIgnoredAllows names what a run keeps quiet about, as it does not change the sandbox.
func printIgnoredAllows(policy *profile.Policy, kind permit.Kind) {
	for _, e := range policy.Entries {
		if e.Setting == "permissions.allow" && e.Ignored != "" && strings.HasPrefix(e.Text, string(kind)) {
			report.Line(os.Stderr, e.String()+" is ignored: "+e.Ignored, "")
		}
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
	if len(args) == 2 {
		given, field := args[1], permit.MainField(tool)
		var object permit.Input
		switch err := json.Unmarshal([]byte(given), &object); {
		case err == nil && object != nil:
			input = object
		case field != "":
			input = permit.With(field, given)
		case strings.HasPrefix(given, "{"):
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
	if len(d.Without) > 0 {
		fmt.Println(text.Escape("without: " + strings.Join(d.Without, " ")))
	}
	if d.Hint != "" {
		fmt.Println(text.Escape("hint: " + d.Hint))
	}
}
