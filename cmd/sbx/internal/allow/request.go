package allow

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/internal/shell"
	"sbx/profile"
)

// A Request is one `sbx allow`.
type Request struct {
	Kind   string        `json:"kind,omitempty"`
	Target string        `json:"target,omitempty"`
	For    time.Duration `json:"for,omitempty"`
	Revoke bool          `json:"revoke,omitempty"`
	List   bool          `json:"list,omitempty"`
	// Discard is for a kind that waits for a yes, and can be dropped.
	Discard bool `json:"discard,omitempty"`
	// Dir and Workspace are as in [profile.Options].
	Dir       string `json:"dir"`
	Workspace string `json:"workspace"`

	Yes bool `json:"-"`
	// Approved is the digest of the Proposal that a person has said yes to, in an agent's question.
	Approved string          `json:"-"`
	Env      profile.Environ `json:"-"`
}

// Define declares the flags. It returns what makes a Request of them, once they are parsed, and of the arguments.
func Define(flags *pflag.FlagSet) func(args []string) (*Request, error) {
	r := &Request{}
	flags.BoolVarP(&r.Yes, "yes", "y", false, "do not ask")
	flags.Func("for", "take it back after this `time`, such as 30m, 1h or 7d", func(s string) (err error) {
		r.For, err = parseSpan(s)
		return err
	})
	flags.BoolVar(&r.Revoke, "revoke", false, "take it back now")
	flags.BoolVar(&r.Discard, "discard", false, "drop the held changes")
	flags.BoolVar(&r.List, "list", false, "show what has been allowed in this workspace")
	flags.StringVar(&r.Workspace, "workspace", "", "the project `directory` (default: the current one)")
	flags.StringVar(&r.Approved, "approved", "", "for sbx hook: the digest of the question that has been answered")
	flags.Lookup("approved").Hidden = true
	return func(args []string) (*Request, error) {
		var given []string
		flags.Visit(func(f *pflag.Flag) { given = append(given, f.Name) })
		if r.Workspace == "" && flags.Changed("workspace") {
			return nil, errors.New("--workspace is empty")
		}
		return r, r.take(args, given)
	}
}

// IsCall reports whether a command is `sbx allow`, by that name or by the path of this binary.
func IsCall(c *shell.Command, self string) bool {
	return len(c.Words) > 1 && c.Words[1].Value == "allow" && (c.Name() == "sbx" || c.Words[0].Value == self)
}

// Parse reads the words that follow `sbx allow`.
func Parse(words []string) (*Request, error) {
	flags := pflag.NewFlagSet("sbx allow", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	finish := Define(flags)
	if err := flags.Parse(words); err != nil {
		return nil, err
	}
	return finish(flags.Args())
}

func (r *Request) take(args, flags []string) error {
	usage, takes := "sbx allow", []string{"workspace", "list"}
	if len(args) > 0 {
		k, err := kindNamed(args[0])
		if err != nil {
			return err
		}
		usage, takes = strings.TrimSpace("sbx allow "+k.name+" "+k.operand), append(k.flags, "workspace", "yes", "approved")
		if r.Kind = k.name; len(args) != len(strings.Fields(usage))-2 {
			return &profile.Error{Err: errors.New("sbx allow takes one thing at a time"), Hint: usage}
		} else if k.operand != "" {
			r.Target = args[1]
		}
	}
	for _, flag := range flags {
		if !slices.Contains(takes, flag) {
			return &profile.Error{Err: fmt.Errorf("--%s does not go with `%s`", flag, usage), Hint: "see `sbx help allow`"}
		}
	}
	if r.Revoke && r.For > 0 {
		return errors.New("--revoke and --for do not go together")
	}
	return nil
}

const day = 24 * time.Hour

func parseSpan(s string) (time.Duration, error) {
	span, err := time.ParseDuration(s)
	if days, ok := strings.CutSuffix(s, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		span = time.Duration(n) * day
	}
	if err != nil || span < time.Second || span > 366*day {
		return 0, errors.New("want a time from 1s to 366d, such as 30m, 1h or 7d")
	}
	return span.Round(time.Second), nil
}

// spellSpan writes a time as --for takes it, with no parts that are zero at its end.
func spellSpan(span time.Duration) string {
	s := span.String()
	switch {
	case span >= day && span%day == 0:
		return fmt.Sprintf("%dd", span/day)
	case span >= time.Hour && span%time.Hour == 0:
		return strings.TrimSuffix(s, "0m0s")
	case span >= time.Minute && span%time.Minute == 0:
		return strings.TrimSuffix(s, "0s")
	}
	return s
}

// String returns the command that asks for r in its workspace.
func (r *Request) String() string {
	words := []string{"sbx", "allow", r.Kind, r.Target}
	if r.For > 0 {
		words = append(words, "--for", spellSpan(r.For))
	}
	for flag, set := range map[string]bool{"--revoke": r.Revoke, "--list": r.List, "--discard": r.Discard} {
		if set { // at most one is
			words = append(words, flag)
		}
	}
	return shell.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }))
}

// Places returns the directories of r's workspace.
func (r *Request) Places() (profile.Places, error) { return profile.Locate(r.Env, r.Dir, r.Workspace) }

func (r *Request) policy() (*profile.Policy, error) {
	return profile.Load(profile.Options{Env: r.Env, Dir: r.Dir, Workspace: r.Workspace})
}

// ErrInside is why `sbx allow` does not run in a sandbox. It is only a courtesy: no sandbox can write the settings or reach a keeper.
var ErrInside = &profile.Error{
	Err:  errors.New("sbx allow does not work inside a sandbox"),
	Hint: "an agent runs it as a whole command of its own, so that its user is asked; or give the user the line to run in a terminal",
}
