package rules

import "path/filepath"

// CredentialStore is the Key of the defaults that hide the user's secrets. The others are the Reasons of some.
const (
	CredentialStore = "credential store"
	SigningKey      = "git's signing key"
	SSHKey          = "a key of ssh's"
)

// OtherWorkspaces is the Key of the defaults that hide the directories in which sbx has every workspace's private files.
const OtherWorkspaces = "another workspace's files"

// secretHint says how to use a secret that a default hides, without exposing it. For any other rule it returns "".
func secretHint(r Rule) string {
	switch name := filepath.Base(r.Text); {
	case r.Scope != ScopeBuiltin || r.Key != CredentialStore:
		return ""
	case r.Reason == SigningKey:
		return "the key stays hidden, and git signs with it through sbx"
	case name == ".ssh" || r.Reason == SSHKey:
		return "the keys stay hidden: git signs with them through sbx, and ssh logs in to the hosts in credentials.sshHosts"
	case name == ".gnupg" || name == "gnupg":
		return "the keys stay hidden: with --preset gpg, git signs with them through sbx"
	}
	return `the secret stays hidden: a mask in credentials.files or credentials.envVars lets a command use it without seeing it`
}

// SecretHint is the hint of the credential store that hides path, whichever other rules do too. It is "" if none does.
func (s *RuleSet) SecretHint(path string) string {
	for r, depth := range s.covering(path) {
		if hint := secretHint(r.Rule); hint != "" && r.Effect.Hides() && s.reopening(path, r, depth) == nil {
			return hint
		}
	}
	return ""
}
