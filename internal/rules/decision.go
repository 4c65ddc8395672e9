package rules

import "fmt"

// A Scope is a source of settings.
type Scope string

// The scopes, in rising precedence.
const (
	ScopeBuiltin Scope = "built-in"
	ScopeUser    Scope = "user"
	ScopeProject Scope = "project"
	ScopeLocal   Scope = "local"
	ScopeFlag    Scope = "flag"
	ScopeManaged Scope = "managed"
)

// IsRepo reports whether the scope's files come with the repository.
func (s Scope) IsRepo() bool { return s == ScopeProject || s == ScopeLocal }

// An Origin says where a setting was written.
type Origin struct {
	Scope Scope  `json:"scope"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	switch {
	case o.File == "":
		return string(o.Scope)
	case o.Line == 0:
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// A Rule is one entry of the settings as its author wrote it, or a default.
type Rule struct {
	// Key is the list or flag that holds the entry, such as "denyRead". For a
	// default it describes the default, such as "not in allowedDomains".
	Key string `json:"key"`
	// Text is the entry. A default may have none.
	Text string `json:"text,omitempty"`
	// Reason is the author's explanation, if there is one.
	Reason string `json:"reason,omitempty"`
	// EachTime is set for an ask entry to which a yes never lasts.
	EachTime bool `json:"-"`
	Origin
}

// Builtin returns the Rule of one of sbx's defaults.
func Builtin(key, text string) Rule {
	return Rule{Key: key, Text: text, Origin: Origin{Scope: ScopeBuiltin}}
}

// String reads like `denyRead "~/x" in settings.json:3`.
func (r Rule) String() string {
	s := r.Key
	if r.Text != "" {
		s += fmt.Sprintf(" %q", r.Text)
	}
	if r.File != "" {
		s += " in " + r.Origin.String()
	}
	if r.Reason != "" {
		s += ": " + r.Reason
	}
	return s
}

// A Verdict is the answer to a request. Anything but Allow is closed unless a
// person opens it.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// A Decision is a verdict with the rule that gave it.
type Decision struct {
	Verdict Verdict `json:"verdict"`
	Rule    Rule    `json:"rule"`
	// Hint names the flag or setting that would change the verdict.
	Hint string `json:"hint,omitempty"`
}

// Allowed reports whether the verdict is Allow.
func (d Decision) Allowed() bool { return d.Verdict == Allow }
