package profile

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// UnlistedSocket is the Key of the default that refuses a Unix socket of the host's.
const UnlistedSocket = "not in allowUnixSockets"

// NamesSocket reports whether the target of a connection is a path, and no host.
func NamesSocket(target string) bool {
	return slices.ContainsFunc([]string{"/", "~/", "./", "../"}, func(prefix string) bool { return strings.HasPrefix(target, prefix) })
}

// CheckSocket decides whether the command may connect to the host's Unix socket at path.
// The sockets that it makes itself are always open to it.
func (p *Policy) CheckSocket(path string) Decision {
	if d := p.CheckRead(path); !d.Allowed() {
		return d
	}
	real := fspath.RealPath(p.fromDir(path))
	switch {
	case p.Isolation.AllUnixSockets:
		return Decision{Verdict: Allow, Rule: rules.Builtin("allowAllUnixSockets", "")}
	case slices.ContainsFunc(p.Files.Sockets, func(listed rules.Pattern) bool { return listed.Covers(real) }):
		return Decision{Verdict: Allow, Rule: rules.Builtin("in allowUnixSockets", "")}
	}
	return p.withGrantHint(GrantSocket, path, Decision{
		Verdict: Deny, Rule: rules.Builtin(UnlistedSocket, ""),
		Hint: fmt.Sprintf("list %q in sandbox.network.allowUnixSockets; its server acts outside the sandbox", p.Places.Tilde(real)),
	})
}

// CheckUserNamespace decides whether the command may make a user namespace, on Linux.
func (p *Policy) CheckUserNamespace() Decision {
	if p.Isolation.NestedUserNamespaces {
		return Decision{Verdict: Allow, Rule: rules.Builtin("allowNestedUserNamespaces", "")}
	}
	hint := "for Chromium's own sandbox, use --preset browser; for other programs, set sandbox.allowNestedUserNamespaces in your user settings"
	if p.Network.forAgent {
		hint = `for Chromium's own sandbox, the user can add "browser" to sandbox.presets in their settings; for other programs, sandbox.allowNestedUserNamespaces`
	}
	return Decision{Verdict: Deny, Rule: rules.Builtin("allowNestedUserNamespaces is not set", ""), Hint: hint}
}
