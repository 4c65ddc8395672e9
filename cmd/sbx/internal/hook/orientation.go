package hook

import (
	"fmt"
	"slices"
	"strings"

	"sbx/cmd/sbx/internal/allow"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/profile"
)

// orientation tells the model what the sandbox allows, so that it neither runs into the rules nor fights them.
func orientation(policy *profile.Policy) string {
	var writable, hosts []string
	for _, r := range policy.Files.Rules.All() {
		if r.Effect == rules.GrantWrite && (r.Scope != profile.ScopeBuiltin || r.Base == policy.Places.Workspace || r.Base == "/") {
			writable = append(writable, r.Pattern.String())
		}
	}
	for _, r := range policy.Network.Allow {
		hosts = append(hosts, r.Text)
	}
	for _, r := range policy.Network.AllowRequests {
		hosts = append(hosts, r.Text)
	}
	return strings.Join([]string{
		"Your shell commands run in an sbx sandbox, which lasts from one command to the next: a server that you start in the background stays up, and later commands reach it on localhost. The user can open it only after `sbx allow publish PORT`.",
		"Writable: " + few(append(writable, "temporary files", "tool caches")) + ". Credentials are hidden. Git hooks, and the settings of editors and agents, are protected.",
		"Open hosts: " + few(hosts) + ".",
		"A refusal is a line on stderr that starts with `sbx:`, and the hint after it names the fix. Do not work around one: follow the hint, or tell the user what you need.",
		"To ask the user for access, run `sbx allow " + strings.Join(allow.Kinds(), "|") + " ...` as a whole command of its own, with `--for 1h` if that is enough.",
	}, "\n")
}

// few lists the first of some names, in a line of bounded length.
func few(names []string) string {
	const most = 12
	var distinct []string
	for _, name := range names {
		if name = fmt.Sprintf("%.200s", text.Escape(name)); len(distinct) <= most && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	switch {
	case len(distinct) == 0:
		return "none"
	case len(distinct) > most:
		return strings.Join(distinct[:most], ", ") + " and more"
	}
	return strings.Join(distinct, ", ")
}
