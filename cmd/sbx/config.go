package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"sbx"
	"sbx/bwrap"
	"sbx/cmd/sbx/internal/expect"
	"sbx/internal/text"
	"sbx/landlock"
	"sbx/profile"
	"sbx/seatbelt"
)

// A config is what `sbx config` shows.
type config struct {
	Workspace string           `json:"workspace"`
	Trust     profile.Trust    `json:"trust"`
	Entries   []*profile.Entry `json:"entries"`
	Ignored   []*profile.Entry `json:"ignored"`
	Defaults  []*profile.Entry `json:"defaults"`
	Notices   []profile.Notice `json:"notices"`
}

func defineConfig(flags *pflag.FlagSet) func([]string) error {
	settings := settingsFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON, which also lists every default")
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		policy, err := profile.Load(*settings)
		if err != nil {
			return err
		}
		c := config{
			Workspace: policy.Places.Workspace, Trust: policy.Trust, Defaults: policy.Defaults(),
			Entries: []*profile.Entry{}, Ignored: []*profile.Entry{}, Notices: append([]profile.Notice{}, policy.Notices...),
		}
		for _, e := range policy.Entries {
			if e.Ignored == "" {
				c.Entries = append(c.Entries, e)
			} else {
				c.Ignored = append(c.Ignored, e)
			}
		}
		if *asJSON {
			return printJSON(c)
		}
		printNotices(policy.Notices)
		return c.print()
	}
}

func (c config) print() error {
	fmt.Printf("Workspace: %s\nTrust: %s\n", text.Escape(c.Workspace), c.Trust)
	// The other defaults run to a page, most of it files that do not exist.
	writable := slices.DeleteFunc(c.Defaults, func(e *profile.Entry) bool { return e.Setting != "filesystem.allowWrite" })
	if err := printEntries("In effect:", append(writable, c.Entries...)); err != nil {
		return err
	}
	return printIgnored(c.Ignored)
}

// printIgnored lists entries under their reasons.
func printIgnored(entries []*profile.Entry) error {
	byReason := map[string][]*profile.Entry{}
	for _, e := range entries {
		byReason[e.Ignored] = append(byReason[e.Ignored], e)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		if err := printEntries("Ignored ("+reason+"):", byReason[reason]); err != nil {
			return err
		}
	}
	return nil
}

// printEntries lists entries under their settings, and nothing if there are none.
func printEntries(title string, entries []*profile.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	slices.SortStableFunc(entries, func(a, b *profile.Entry) int { return strings.Compare(a.Setting, b.Setting) })
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "\n%s\n", text.Escape(title))
	for i, e := range entries {
		if i == 0 || e.Setting != entries[i-1].Setting {
			fmt.Fprintf(out, "  %s\n", e.Setting)
		}
		fmt.Fprintf(out, "    %s\t%s\n", text.Escape(cmp.Or(e.Path, e.Text, "(set)")), text.Escape(provenance(e)))
	}
	return out.Flush()
}

// provenance says where an entry is from, and how it was written if that differs.
func provenance(e *profile.Entry) string {
	s := e.Origin.String()
	switch {
	case e.Path != "" && e.Text != "" && e.Path != e.Text:
		s += fmt.Sprintf(", %s %q", e.Key, e.Text)
	case !strings.HasSuffix(e.Setting, e.Key):
		s += ", " + e.Key
	}
	return s
}

func defineProfile(flags *pflag.FlagSet) func([]string) error {
	target := platformFlag(flags, "print it for `system`, linux or macos (default: this one)")
	settings := settingsFlags(flags)
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		policy, err := profile.Load(*settings)
		if err != nil {
			return err
		}
		printNotices(policy.Notices)
		if *target == expect.MacOS {
			sbpl, err := seatbelt.Describe(policy)
			if err == nil {
				fmt.Print(sbpl)
			}
			return err
		}
		chosen, _ := sbx.Backend(policy, os.Environ())
		describe := bwrap.Describe
		if cmp.Or(policy.Isolation.Backend, chosen) == profile.Landlock {
			fmt.Println("# back end: landlock")
			describe = func(p *profile.Policy) bwrap.Options { return landlock.Describe(p) }
		} else {
			fmt.Fprintln(os.Stderr, "# back end: bubblewrap") // the rest is its arguments
		}
		for _, option := range describe(policy) {
			for i, word := range option {
				option[i] = text.Escape(text.Quote(word))
			}
			fmt.Println(strings.Join(option, " "))
		}
		return nil
	}
}
