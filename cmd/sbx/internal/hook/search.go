package hook

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// A searcher is the facts about an agent's Grep. That runs outside the sandbox, so it goes ahead only if it passes over
// the hidden files by itself, or can be given a glob that does. Otherwise the model gets the same search as a command.
type searcher struct {
	// pattern is the parameter with what it looks for, if that has another name.
	pattern string
	// filter is the parameter with its glob, and takes how many of ripgrep's the hook can put there.
	filter string
	takes  globCount
	// oldFilter is the name by which older versions know that parameter.
	oldFilter string
	// needsRipgrep reports, of one that has other ways to search, whether it uses the ripgrep that is on $PATH.
	needsRipgrep func(rg string, settings settingsFile) bool
	// ripgrepFlags returns those by which it picks the files in root, besides the glob.
	ripgrepFlags func(root string, places profile.Places) []string
	// walkSkips is set if it searches by itself when ripgrep is missing or fails. It reports whether that passes over a file.
	walkSkips func(s *search, path string) bool
	// takesOptions says that, unless it is sure to use ripgrep, a pattern or path that starts with "-" is an option to some program.
	takesOptions bool
	// foldsCase says that it ignores letter case by default.
	foldsCase bool
}

type globCount int

const (
	noGlobs globCount = iota
	oneGlob
	manyGlobs
)

// A search is one call of a Grep.
type search struct {
	searcher
	input  permit.Input
	policy *profile.Policy
	env    profile.Environ
	// roots are where it starts, and rg is the ripgrep on $PATH, or "".
	roots, patterns []string
	glob, rg        string
	// isRipgrep says that it is sure to use nothing but a ripgrep, and narrows that it is sure to give that the hook's glob.
	isRipgrep, narrows bool
}

// searchOf returns nil if the call is not a Grep for a pattern.
func (h *Hook) searchOf(e *Event, calls []permit.Call, policy *profile.Policy) *search {
	if e.known.as != "Grep" || calls[0].Tool != "Grep" {
		return nil
	}
	s := &search{searcher: e.known.search, input: e.Input, policy: policy, env: policy.SafePath(h.Env)}
	s.glob = e.Input.Text(s.filter)
	for _, name := range []string{cmp.Or(s.pattern, "pattern"), "input"} {
		var value any
		_ = json.Unmarshal(e.Input[name], &value) // it was parsed as part of the input
		s.patterns = append(s.patterns, tool{}.texts(value)...)
	}
	for _, c := range calls {
		if root := fspath.Absolute(policy.Places.Dir, fspath.ExpandHome(c.Subject, policy.Places.Home)); !slices.Contains(s.roots, root) {
			s.roots = append(s.roots, root)
		}
	}
	s.rg, _ = environ.LookPath("rg", h.Env) // there may be none
	if s.isRipgrep = s.takes != noGlobs; s.needsRipgrep != nil {
		files, err := h.Agent.settings(policy, h.Env)
		s.isRipgrep = s.rg != "" && err == nil && !slices.ContainsFunc(append(files, settingsFile{}), func(f settingsFile) bool { return !s.needsRipgrep(s.rg, f) })
	}
	s.narrows = s.isRipgrep && s.takes != noGlobs && h.keepsRewrite(e, policy)
	return s
}

// hasOption reports whether the agent could give a value of the model's to a program as an option, such as ripgrep's --pre, which runs another.
func (s *search) hasOption() bool {
	values := append([]string{s.input.Text("path")}, s.patterns...)
	return s.takesOptions && !s.isRipgrep && slices.ContainsFunc(values, func(value string) bool { return strings.HasPrefix(value, "-") })
}

// narrowed adds to an outcome the input that keeps the search from the hidden paths of d.
func (h *Hook) narrowed(s *search, o outcome, d permit.Decision) outcome {
	const named = 10
	var glob string
	switch excluded, isNegative := strings.CutPrefix(s.glob, "!"); {
	case s.takes == manyGlobs: // exclusions come last, where ripgrep lets them win
		glob = strings.TrimSpace(s.glob + " !" + strings.Join(d.Without, " !"))
	case s.glob == "" || isNegative:
		glob = exclusion(excluded, d.Without)
	case len(s.roots) == 1:
		glob = around(s.glob, s.roots[0], s.policy.Places.Dir, d.Hidden)
	}
	if o.input = s.input.With(s.filter, glob); glob == "" || h.dropsRewrite(o) {
		return h.inShell(s, refusal("the search would reach "+d.Hidden[0]+", which the settings hide"))
	}
	o.input = o.input.With(cmp.Or(s.oldFilter, s.filter), glob)
	list := strings.Join(d.Without[:min(len(d.Without), named)], ", ")
	if len(d.Without) > named {
		list += " and more"
	}
	o.note = text.Escape("sbx: the settings hide some files, so this search leaves out " + list)
	return o
}

// inShell adds to a refusal the command that does the same search.
func (h *Hook) inShell(s *search, o outcome) outcome {
	if len(s.patterns) == 0 {
		return o
	}
	line := s.command()
	if h.Agent.blocksOnly { // or that would be refused too
		line = h.wrapper(line, s.policy, "")
	}
	o.reason += "\nThe sandbox keeps the hidden files from a command. Search with " + h.Agent.tools[0].name + " instead, with this line:\n" + line + "\n"
	return o
}

// command returns the search as a line for the shell.
func (s *search) command() string {
	isOn := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return string(s.input[name]) == "true" })
	}
	isLiteral := isOn("literal", "literal_text", "fixed_strings") || string(s.input["isRegexp"]) == "false"
	glob := cmp.Or(s.glob, s.input.Text("glob"), s.input.Text("include"), s.input.Text("includePattern"))
	words := []string{"rg", "-n", "--no-messages"}
	switch {
	case s.rg == "":
		words = []string{"grep", "-rnIs", "--exclude-dir=.git", "--exclude-dir=node_modules"}
		if glob != "" && glob[0] != '!' {
			for _, one := range choices(glob) {
				words = append(words, "--include="+filepath.Base(one)) // it knows only names
			}
		}
		if !isLiteral { // both know \d, and macOS has no -P
			words = append(words, map[bool]string{true: "-E", false: "-P"}[runtime.GOOS == "darwin"])
		}
	case glob != "":
		words = append(words, "--glob", glob)
	}
	if isLiteral {
		words = append(words, "-F")
	}
	if isOn("-i", "ignoreCase") || s.foldsCase && !isOn("case_sensitive", "caseSensitive") {
		words = append(words, "-i")
	}
	for _, pattern := range s.patterns {
		words = append(words, "-e", pattern)
	}
	return shell.Join(slices.Concat(words, []string{"--"}, s.roots)) + " || true" // a file that it cannot read is no failure
}
