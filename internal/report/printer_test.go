package report

import (
	"strings"
	"testing"

	"sbx/profile"
)

func refusal(op Op, target, key string) Event {
	return Event{Op: op, Target: target, Decision: profile.Decision{Verdict: profile.Deny, Rule: profile.Rule{Key: key}}}
}

func TestWhenARefusalIsPrinted(t *testing.T) {
	const never, onFailure, atOnce = "never", "on failure", "at once"
	for e, want := range map[Event]string{
		refusal(Write, "/home/u/notes", profile.Ungranted):                          atOnce,
		refusal(Write, "/home/u/.config/tool/state", profile.Ungranted):             onFailure,
		refusal(Write, "/home/u/.config/git/config", "protected path"):              atOnce,
		refusal(Write, "/home/u/.config/go/telemetry/local/x", profile.Ungranted):   never,
		refusal(Connect, "example.com:443", profile.Unlisted):                       atOnce,
		refusal(Connect, "www.google.com:443", profile.Unlisted):                    onFailure,
		refusal(Resolve, "r1.gvt1.com", profile.Unlisted):                           never,
		refusal(Resolve, "notgvt1.com", profile.Unlisted):                           atOnce,
		refusal(Connect, "r1.gvt1.com:443", "deniedDomains"):                        atOnce,
		refusal(Connect, "telemetry.go.dev:443", profile.Unlisted):                  atOnce, // the command names it
		refusal(Connect, "/run/nscd/socket", profile.UnlistedSocket):                never,
		refusal(Connect, "/run/docker.sock", profile.UnlistedSocket):                onFailure,
		refusal(Unshare, UserNamespace, "allowNestedUserNamespaces is not enabled"): onFailure,
	} {
		var out strings.Builder
		p, got := NewPrinter(&out, nil, []string{"curl", "https://telemetry.go.dev"}), never
		if p.Print(e); out.Len() > 0 {
			got = atOnce
		}
		if p.Failed(nil); out.Len() > 0 && got == never {
			got = onFailure
		}
		if got != want || strings.Count(out.String(), "blocked") > 1 {
			t.Errorf("%v is printed %s, want %s:\n%s", e, got, want, &out)
		}
	}
}

func TestSuspectsAddOnlyWhatIsNew(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out, []profile.Silence{{Command: "*", Violation: "/silent"}}, nil)
	p.Print(refusal(Read, "/home/u/.aws/config", "credential store"))
	guess := refusal(Read, "/p/.env", "denyRead")
	guess.Guessed = true
	p.Failed([]Event{refusal(Read, "/home/u/.aws", "credential store"), refusal(Read, "/silent", "denyRead"), guess})
	if want := "sbx: blocked read /home/u/.aws/config (credential store)\nsbx: probably blocked read /p/.env (denyRead)\n"; out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}
