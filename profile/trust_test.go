package profile

import (
	"os"
	"strings"
	"testing"
)

const opensOne = `{"sandbox": {"filesystem": {"allowWrite": ["~/out"]}, "network": {"allowedDomains": ["a.test"], "deniedDomains": ["b.test"]}}, "permissions": {"allow": ["Bash(make)"]}}`

func (s *site) trustIs(want Trust) {
	s.Helper()
	if got := s.merged().Trust; got != want {
		s.Errorf("trust is %q, want %q", got, want)
	}
}

func TestTrust(t *testing.T) {
	s := newSite(t, layout{sbxJSON: opensOne, "home/out/a": "", "home/.claude.json": `{"projects": {"$ROOT/home/project": {"hasTrustDialogAccepted": true}}}`})
	s.expect("connect a.test ask", "connect b.test deny", "write home/out/a deny")
	s.trustIs(TrustMissing)
	if got := s.notices(); strings.Contains(got, "\n") || !strings.Contains(got, "run `sbx trust`") {
		t.Errorf("notices: %s", got)
	}

	s.trusted().expect("connect a.test allow", "write home/out/a allow", "write home/.local/state/sbx/trust/x deny")
	s.trustIs(TrustGiven)

	s.write(sbxJSON, `// Reordered, with other keys and another approval.
		{"model": "x", "permissions": {"allow": ["Bash(rm *)", "Bash(make)"]}, "sandbox": {
		"network": {"allowedDomains": ["a.test"]}, "filesystem": {"denyRead": ["x"], "allowWrite": ["~/out"]}}}`)
	s.trustIs(TrustGiven)
	if allow := s.merged().Permissions.Allow; len(allow) != 1 || allow[0].Content != "make" {
		t.Errorf("approvals: %+v", allow)
	}

	s.write(localJSON, inNetwork(`"allowedDomains": ["c.test"]`))
	s.expect("connect a.test ask", "connect c.test ask")
	s.trustIs(TrustLapsed)
	s.contains(s.notices(), "has changed")
	s.trusted().expect("connect a.test allow", "connect c.test allow")

	for _, want := range []bool{true, false} {
		if was, err := RevokeTrust(s.merged().Places); was != want || err != nil {
			t.Errorf("RevokeTrust = %v, %v", was, err)
		}
	}
	s.expect("connect a.test ask")
}

func TestTrustIsForOneWorkspace(t *testing.T) {
	s := newSite(t, layout{sbxJSON: opensOne, "home/project/sub/.sbx.json": opensOne}).trusted()
	s.opts.Workspace = "sub"
	s.expect("connect a.test ask")
	s.contains(s.notices(), "`sbx trust --workspace home/project/sub`")
}

func TestTrustOutlastsLocks(t *testing.T) {
	s := newSite(t, layout{sbxJSON: opensOne, "home/out/a": ""}).trusted()
	s.opts.Settings = inNetwork(`"strictAllowlist": true`)
	s.expect("connect a.test deny", "write home/out/a allow")
}

func TestTrustRecordFormat(t *testing.T) {
	s := newSite(t, layout{sbxJSON: opensOne})
	record, v1 := strings.TrimPrefix(s.merged().Places.trustFile(), s.root), fixture(t, "trust-v1.json")
	s.write(record, v1)
	s.expect("connect a.test allow")
	if len(s.merged().Permissions.Allow) != 1 {
		t.Error("the approval was lost")
	}
	for text, want := range map[string]string{strings.Replace(v1, `"version": 1`, `"version": 2`, 1): "has format 2", v1[:40]: "cannot be used"} {
		s.write(record, text)
		s.expect("connect a.test ask")
		s.contains(s.notices(), want)
	}
	written, err := os.ReadFile(s.trusted().path(record))
	s.must(err)
	if got := strings.ReplaceAll(string(written), s.root, "$ROOT"); got != v1 {
		t.Errorf("the format changed, but not its version:\n%s", got)
	}
}

func TestProjectFileGivenAsSettings(t *testing.T) {
	s := newSite(t, layout{sbxJSON: opensOne})
	s.opts.Settings = ProjectFile
	s.expect("connect a.test allow")
	if got := s.notices(); got != "" {
		t.Errorf("notices: %s", got)
	}
}
