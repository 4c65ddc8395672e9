package profile

import "sbx/internal/rules"

type (
	// A Decision is a Verdict, with the Rule that gave it and a Hint at what would change it.
	Decision = rules.Decision
	// A Verdict is the answer to a request. Anything but Allow is closed unless a person opens it.
	Verdict = rules.Verdict
	// A Rule is one entry of the settings as its author wrote it, or a default.
	Rule = rules.Rule
	// An Origin says in which Scope, File and Line a setting was written.
	Origin = rules.Origin
	// A Scope is a source of settings.
	Scope = rules.Scope
)

// The verdicts.
const (
	Allow = rules.Allow
	Ask   = rules.Ask
	Deny  = rules.Deny
)

// The scopes, in rising precedence.
const (
	ScopeBuiltin = rules.ScopeBuiltin
	ScopeUser    = rules.ScopeUser
	ScopeProject = rules.ScopeProject
	ScopeLocal   = rules.ScopeLocal
	ScopeFlag    = rules.ScopeFlag
	ScopeManaged = rules.ScopeManaged
)
