package profile

// A PathRule is a rule about the paths that its Pattern covers.
type PathRule struct {
	Rule
	Pattern
}

// NewPathRule parses rule.Text as a sandbox path; see [ParsePattern].
func NewPathRule(rule Rule, anchor, home string) (PathRule, error) {
	pattern, err := ParsePattern(rule.Text, anchor, home)
	return PathRule{Rule: rule, Pattern: pattern}, err
}

func (r PathRule) String() string { return r.Rule.String() }

// Files holds the rules about paths.
type Files struct {
	AllowWrite, DenyWrite []PathRule
	AllowRead, DenyRead   []PathRule
	// WorkingDirs are further workspaces: writable, with the same protected names.
	WorkingDirs []PathRule
	// Unprotect lifts the protected paths that it covers.
	Unprotect []PathRule
	// UnixSockets are the host's sockets that the command may connect to.
	UnixSockets []PathRule
	// SettingsFiles are the files that settings were, or could be, read from.
	// They are protected from writes.
	SettingsFiles []string

	// Disabled drops every file rule.
	Disabled bool
	// ReadOnlyWorkspace leaves the workspace unwritable unless a rule lists it.
	ReadOnlyWorkspace bool
	// ShowCredentialStores drops the built-in list of hidden credential stores.
	ShowCredentialStores bool
	// WorkspaceOnlyReads, if set, is the rule that hides home directories and
	// mounted volumes, apart from the working directories.
	WorkspaceOnlyReads *Rule
	// SearchDepth is how many levels below the workspace are always searched
	// for nested repositories. 0 is the default.
	SearchDepth int
}

// resolveFiles adds the defaults and looks at the file system.
func (p *Policy) resolveFiles(env Environ) error { return nil }

// CheckRead decides whether the command may read path, which is absolute or relative to Places.Dir.
func (p *Policy) CheckRead(path string) Decision { return Decision{Verdict: Deny} }

// CheckWrite decides whether the command may write or create path.
func (p *Policy) CheckWrite(path string) Decision { return Decision{Verdict: Deny} }
