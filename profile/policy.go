// Package profile turns settings files into one resolved Policy, which answers
// "may the command do this, and by which rule?". Enforcement, reports and
// explanations all ask the same Policy, so they cannot disagree.
package profile

import (
	"time"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
)

// A Policy is everything that a sandboxed command may and may not do.
// Get one from [Load].
type Policy struct {
	Places      Places
	Files       Files
	Network     Network
	Credentials Credentials
	Isolation   Isolation
	Permissions Permissions
	Checkpoints Checkpoints
	// IgnoreViolations picks out refusals that are not reported.
	IgnoreViolations []Silence

	// Entries are all the values in the settings, from the lowest scope to the
	// highest, with those that do not count.
	Entries []*Entry
	Trust   Trust
	// Notices are for the user: what was ignored or narrowed, and why. [Policy.News] leaves out those that they have had.
	Notices []Notice

	// GitSigning holds the variables about signing from every file of git's configuration, whether or not a condition includes it.
	GitSigning git.Config
	// OwnSigningKeys are the values of user.signingkey in the files that belong to no repository.
	OwnSigningKeys []string

	// Expires is when the first of the temporary entries ends. It is zero if there is none.
	Expires time.Time

	sources []*source
	// remarks gives the settings file that some of the Notices are about.
	remarks map[Notice]string
	// forCalls is [Options.ForCalls], and putOff the globs that it has kept from the search.
	forCalls bool
	putOff   []*rules.FileRule
	// walker is nil unless [LoadWith] was given one.
	walker Walker
	// searchLater is [Options.SearchLater].
	searchLater bool
	scrubbed    bool
	env         Environ
	// seen is what loading found at the paths that it looked at.
	seen fspath.Resolver
	// withdrawn, if set, picks entries to leave out.
	withdrawn func(*Entry) bool
}

// A Silence hides the reports that contain Violation, for the commands that
// contain Command. "*" is every command.
type Silence struct{ Command, Violation string }

// Isolation holds the switches that change how the sandbox is built.
type Isolation struct {
	// RunUnconfined runs the command with no sandbox if none can start.
	RunUnconfined bool
	// WeakerNested reuses the host's /proc, for containers that mask parts of it.
	WeakerNested bool
	// NestedUserNamespaces lets the command create user namespaces.
	NestedUserNamespaces bool
	// AllUnixSockets opens every Unix socket of the host, and AF_VSOCK.
	AllUnixSockets bool
	// Placeholders holds absent protected names by reservation, even where the gate would work.
	Placeholders bool
	// Backend is the one to use on Linux, or "" for the best that starts.
	Backend Backend
	// BwrapPath is the bubblewrap to use, or "" to search for it.
	BwrapPath string
	// SafeDirectories are passed to git as safe.directory.
	SafeDirectories []string

	// macOS only.
	LocalBinding           bool
	AppleEvents            bool
	WeakerNetworkIsolation bool
	NewRepositories        bool
	MachLookup             []string
}

// A Notice is one line for the user, with an optional way to act on it.
type Notice struct {
	Text string `json:"text"`
	Hint string `json:"hint,omitempty"`
}

// An Error is a failure with a hint that names the likely fix.
type Error struct {
	Err  error
	Hint string
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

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
