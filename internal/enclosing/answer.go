// Package enclosing lets an sbx that runs inside a sandbox learn that sandbox's rules. It cannot work them
// out: the flags are gone, and trust and some settings are hidden. So it asks the proxy, which has the
// present policy. An answer holds no more than a refusal would, and changes nothing.
package enclosing

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"sbx/profile"
)

// The questions. The two programs may be of different releases, so the paths hold a version.
const (
	whyPath   = "/sbx/1/why"
	rulesPath = "/sbx/1/rules"
)

// An answer has the fields for one question, or an Error.
type answer struct {
	Explanation profile.Explanation `json:"explanation,omitzero"`
	Workspace   string              `json:"workspace,omitempty"`
	// Digests are those of the settings' entries.
	Digests []string `json:"digests,omitempty"`
	// Gaps holds, by an entry's digest, the digests of what it denies and is open even so.
	Gaps map[string][]string `json:"gaps,omitempty"`

	Error string `json:"error,omitempty"`
	Hint  string `json:"hint,omitempty"`
}

// Answer answers a request's path and query, in JSON. It returns nil if they are no question.
func Answer(policy *profile.Policy, request string) []byte {
	var a answer
	switch u, err := url.ParseRequestURI(request); {
	case err != nil:
		return nil
	case u.Path == whyPath:
		a = explain(policy, profile.Action(u.Query().Get("action")), u.Query().Get("target"))
	case u.Path == rulesPath:
		a = describe(policy)
	default:
		return nil
	}
	data, _ := json.Marshal(a) // it holds only strings and numbers
	return data
}

func describe(policy *profile.Policy) answer {
	a := answer{Workspace: policy.Places.Workspace, Gaps: map[string][]string{}}
	for _, e := range policy.Entries {
		if a.Digests = append(a.Digests, asWritten(e)); e.Ignored != "" {
			continue
		}
		// Of two entries for one path, the firmer counts.
		key, open := inEffect(e), gaps(policy, e)
		if other, known := a.Gaps[key]; !known || len(open) < len(other) {
			a.Gaps[key] = open
		}
		a.Digests = append(a.Digests, key)
	}
	return a
}

func gaps(policy *profile.Policy, e *profile.Entry) (digests []string) {
	for _, path := range policy.Gaps(e) {
		digests = append(digests, digest(path))
	}
	return digests
}

func explain(policy *profile.Policy, action profile.Action, target string) answer {
	x, err := policy.ExplainInside(action, target)
	if err != nil {
		a := answer{Error: err.Error()}
		if hinted, ok := errors.AsType[*profile.Error](err); ok {
			a.Hint = hinted.Hint
		}
		return a
	}
	return answer{Explanation: x}
}

// inEffect is the same for entries that have the same effect, wherever they were written.
func inEffect(e *profile.Entry) string { return digest(e.Setting, cmp.Or(e.Path, e.Text)) }

// asWritten is the same for one line of one file, though the user's files anchor it in each workspace.
func asWritten(e *profile.Entry) string {
	if e.Scope.IsRepo() {
		return digest(e.Setting, e.Text, e.File, e.Path)
	}
	return digest(e.Setting, e.Text, e.File)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
