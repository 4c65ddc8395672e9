// Package seatbelt is the macOS back end. It turns a Policy into a profile in
// SBPL, Seatbelt's language, and starts a command under it with sandbox-exec.
//
// In SBPL the last rule that matches wins, except that one for a single
// operation beats one for its whole family, such as file-write*. The profiles
// here mean the same on either reading.
package seatbelt

import (
	"cmp"

	"sbx/internal/rules"
	"sbx/profile"
)

// ExamplePort stands for the proxy's port in a profile that is not for a run.
const ExamplePort = 19128

// A Run holds what a profile needs to know besides the Policy.
type Run struct {
	// ProxyPort is where sbx's proxy listens on loopback.
	ProxyPort uint16
	// Publish are the ports that the command may listen on.
	Publish []uint16
	// LiveNetwork says that the network rules may change, which a profile cannot.
	LiveNetwork bool
	// Readable are sbx's own files, which the command needs whatever is hidden.
	Readable []string
	// Agent is the socket of the filter in front of the user's keys, or "".
	Agent string
	// Tag, if set, ends the system log's line about each refusal.
	Tag string
	// Spell returns a real path as the kernel reports it. nil leaves paths as they are.
	Spell func(string) string
}

// Profile returns the SBPL text that enforces policy. It looks at no file itself.
func Profile(policy *profile.Policy, run Run) (string, error) {
	w := &writer{policy: policy, run: run}
	spelled := map[string]string{}
	w.run.Spell = func(path string) string {
		if spelled[path] == "" && run.Spell != nil {
			spelled[path] = run.Spell(path)
		}
		return cmp.Or(spelled[path], path)
	}
	w.WriteString("(version 1)\n")
	w.always("what no rule below allows is refused", "deny default")
	w.processes()
	w.sysctls()
	w.services()
	w.network()
	w.files()
	w.agent()
	w.devices()
	return w.String(), w.err
}

// Describe returns the profile of a run on a Mac with this machine's files.
func Describe(policy *profile.Policy) (string, error) {
	policy, err := searched(policy)
	if err != nil {
		return "", err
	}
	return Profile(policy, Run{ProxyPort: ExamplePort, Spell: Spell})
}

// searched finishes the policy's search, since a profile cannot take more rules once a command runs.
func searched(policy *profile.Policy) (*profile.Policy, error) {
	return policy.Searched(rules.CoversUnguarded)
}
