package profile

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/rules"
)

// Files holds the rules about paths.
type Files struct {
	AllowWrite, DenyWrite []rules.PathRule
	AllowRead, DenyRead   []rules.PathRule
	// WorkingDirs are further workspaces: writable, with the same protected names.
	WorkingDirs []rules.PathRule
	// Unprotect lifts the protected paths that it covers.
	Unprotect []rules.PathRule
	// ApprovedReads and ApprovedWrites are the paths for which a person has answered the ask entries among the denies.
	ApprovedReads, ApprovedWrites []rules.PathRule
	// UnixSockets are the host's sockets that the command may connect to.
	UnixSockets []rules.PathRule
	// KeepsOutput is set only to answer for a sandbox that does as [rules.RuleSet.KeepsOutput] says.
	KeepsOutput bool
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

	// The rest is what the entries above came to on this machine.

	// Rules are the entries and the defaults, with their links followed.
	Rules *rules.RuleSet
	// Points are the existing or reservable paths that a rule names, parents first.
	Points []fsplan.Point
	// Frozen are the files that commands read as they were when the policy was loaded.
	Frozen Frozen
	// Arrivals are the other names that such a file may come to have.
	Arrivals Arrivals
	// Sockets are the real paths of UnixSockets.
	Sockets []rules.Pattern
	// AbsentGrants are the AllowWrite entries that name nothing yet, in a read-only place.
	AbsentGrants []rules.PathRule
	// NoRepo lists the working directories that have no ".git" yet.
	NoRepo []string
	// Checkouts are the roots of the repositories whose index the command can change.
	Checkouts []string
	// GitConfigs are the "config" files of the repositories in writable places.
	GitConfigs []string
}

// CheckRead decides whether the command may read path, which is absolute or
// relative to Places.Dir.
func (p *Policy) CheckRead(path string) Decision {
	return p.withGrantHint(GrantRead, path, p.check(path, p.Files.Rules.Read))
}

// CheckWrite decides whether the command may write or create path.
func (p *Policy) CheckWrite(path string) Decision {
	d := p.check(path, func(real string) Decision { return p.withWriteEntry(p.decideWrite(real), real) })
	return p.withGrantHint(GrantWrite, path, d)
}

// decideWrite refuses the files of a repository that does not exist yet too.
// A command may write those, but only because they are disarmed when it ends.
func (p *Policy) decideWrite(path string) Decision {
	set := p.Files.Rules
	d, part := set.Write(path), set.GuardedGitPart(path, git.IsGitDir)
	switch {
	case !d.Allowed() && p.Files.KeepsOutput && set.KeepsOutput(path):
		d = Decision{Verdict: Allow, Rule: rules.Builtin("plain output, as by >, goes to the workspace's private layer; no directory can be made", "")}
	case !d.Allowed():
	case p.searchLater && !set.Layered(path):
		return p.withNested().decideWrite(path)
	case part != "":
		d = set.Guarded(strings.TrimSuffix(part, ".lock"))
		d.Rule.Reason = "a repository's hooks and configuration are protected"
	case filepath.Base(path) == ".git" && set.GuardsRepo(path) && (fspath.Resolver{}).Kind(path) != fspath.Dir:
		d = set.Guarded(path)
	default:
		d = p.decideUnsearched(path, d)
	}
	if d.Rule.Key == rules.ProtectedPath && filepath.Base(strings.TrimSuffix(part, ".lock")) == "config" {
		d.Hint = "git can still set harmless keys, such as user.name, where sbx has the gate; for the rest, " + d.Hint
	}
	return d
}

// fromDir makes absolute a path as the command would spell it.
func (p *Policy) fromDir(path string) string {
	path = fspath.ExpandHome(path, p.Places.Home)
	if filepath.IsAbs(path) {
		return path
	}
	return p.Places.Dir + "/" + path // not Join, which would drop "link/.."
}

func (p *Policy) check(path string, decide func(string) Decision) Decision {
	path = p.fromDir(path)
	if isStream(path) {
		return decide("/dev/null") // they lead to the command's descriptors, not to ours
	}
	target, links := fspath.Resolver{}.Resolve(path)
	for _, link := range links {
		if d := p.Files.Rules.Read(link); !d.Allowed() {
			return d
		}
	}
	return p.withAwaited(target, decide(target))
}

func isStream(path string) bool {
	return path == "/dev/stdin" || path == "/dev/stdout" || path == "/dev/stderr" || fspath.Within(path, "/dev/fd")
}

// Plantable reports whether some sandboxed command could have made what path
// leads to, or a link on the way there.
func (p *Policy) Plantable(path string) bool {
	return slices.ContainsFunc(fspath.Route(path), func(path string) bool {
		return p.Files.Rules.Granted(path) || p.Places.wasWritable(path)
	})
}
