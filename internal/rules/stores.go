package rules

import (
	"path/filepath"
	"strings"
)

// CredentialStore is the Key of the defaults that hide the user's secrets. The others are the Reasons of some.
const (
	CredentialStore = "credential store"
	SigningKey      = "git's signing key"
	SSHKey          = "a key of ssh's"
	MaskedCopy      = "commands see a copy with placeholders"
	Transcripts     = "other projects' transcripts"
	BrowserProfiles = "a browser's profiles"
)

// OtherWorkspaces is the Key of the defaults that hide the directories in which sbx has every workspace's private files.
const OtherWorkspaces = "another workspace's files"

// secretHint says how to use a secret that a default hides, without exposing it. For any other rule it returns "".
func secretHint(r Rule) string {
	switch name := filepath.Base(r.Text); {
	case r.Scope != ScopeBuiltin || r.Key != CredentialStore:
		return ""
	case r.Reason == MaskedCopy:
		return "the secrets stay hidden: read the copy with a command, such as cat"
	case r.Reason == Transcripts, r.Reason == BrowserProfiles, strings.Contains(name, "hist"):
		return "it may hold secrets, and stays hidden unless the user lists it in allowRead"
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

// MayShowCopy reports whether a credential store at path would be hidden, and by no other rule. A harmless copy may then stand in its place.
func (s *RuleSet) MayShowCopy(path string) bool {
	for r, depth := range s.covering(path) {
		if r.Effect.Hides() && (r.Scope != ScopeBuiltin || r.Key != CredentialStore) && s.reopening(path, r, depth) == nil {
			return false
		}
	}
	return s.reopening(path, &FileRule{Effect: HideStore}, len(path)) == nil
}

// HidesNames reports whether the entries that r hides should seem absent, where a part of its directory is open. They are many, and nothing needs them.
func (r *FileRule) HidesNames() bool { return r.Reason == Transcripts || r.Reason == BrowserProfiles }
