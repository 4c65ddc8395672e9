package profile

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const savedJSON = "home/.config/sbx/settings.json"

func temporary(version int, host, until string) string {
	return fmt.Sprintf(`{"version": %d, "setting": "network.allowedDomains", "value": %q, "until": %q}`, version, host, until)
}

func TestTemporaryEntries(t *testing.T) {
	s := newSite(t, layout{savedJSON: `{"sandbox": {"workspaces": {"~/project": {"temporary": [` + strings.Join([]string{
		temporary(1, "ended.test", "2001-01-01T00:00:00Z"), temporary(1, "later.test", "2999-01-01T00:00:00Z"),
		temporary(1, "sooner.test", "2998-01-01T02:00:00+02:00"), temporary(2, "newer.test", "2999-01-01T00:00:00Z"),
	}, ",") + `]}}}}`})
	s.expect("connect ended.test ask", "connect later.test allow", "connect sooner.test allow", "connect newer.test ask")
	s.contains(s.notices(), "version 2")
	p := s.load()
	if want := time.Date(2998, 1, 1, 0, 0, 0, 0, time.UTC); !p.Expires.Equal(want) || p.Expired() {
		t.Errorf("it expires at %v, want %v", p.Expires, want)
	}
	s.must(p.Places.Revoke(Grant{GrantHost, "sooner.test"}))
	if saved, err := p.Places.Saved(); err != nil || len(saved) != 1 || saved[0].Target != "later.test" {
		t.Errorf("saved: %v, %v", saved, err)
	}
	s.contains(s.notices(), "version 2") // what a later sbx wrote is left alone

	s.write(savedJSON, `{"sandbox": {"temporary": [`+temporary(1, "a.test", "tomorrow")+`]}}`)
	s.contains(s.refusal(), "not a time")
	s.write(savedJSON, `{"sandbox": {"temporary": [{"version": 1, "setting": "excludedCommands", "value": "sh", "until": "2999-01-01T00:00:00Z"}]}}`)
	s.contains(s.refusal(), "cannot be added")
}

func TestGrantsHaveOneSpelling(t *testing.T) {
	s := newSite(t, layout{"home/out/x": ""})
	places := s.merged().Places
	for typed, want := range map[string]string{
		"host Example.TEST.": "example.test", "host https://me:secret@a.test/x?y": "a.test", "host http://a.test:8080": "a.test:8080",
		"host a.test/path": "a.test", "host *.A.test:443": "*.a.test:443", "host [::1]:80": "[::1]:80", "host 10.1.2.3/8": "10.0.0.0/8",
		"host [2001:db8::/32]:443": "[2001:db8::/32]:443", "host bücher.test": "xn--bcher-kva.test", "publish 080": "80",
		"write ~/out/": s.path("home/out"), "write ../new/": s.path("home/new") + "/", "read ./../out//x": s.path("home/out/x"),
	} {
		kind, target, _ := strings.Cut(typed, " ")
		g, err := places.ParseGrant(GrantKind(kind), target)
		if again, _ := places.ParseGrant(g.Kind, g.Target); err != nil || g.Target != want || again != g {
			t.Errorf("%s gives %q and then %q, %v; want %q", typed, g.Target, again.Target, err, want)
		}
	}
}

func TestADenyThatComesLaterBeatsAGrant(t *testing.T) {
	s := newSite(t, layout{savedJSON: `{"sandbox": {"credentials": {"passEnv": ["A", "B"]}, "filesystem": {"approvedWrites": ["~/project/db", "~/project/logs"]}}}`})
	s.write("home/project/.sbx.json", `{"sandbox": {"credentials": {"envVars": [{"name": "B", "mode": "deny"}], "passEnv": ["C"]},
  "filesystem": {"ask": ["db", "logs", "mail"], "denyWrite": ["logs"], "approvedWrites": ["mail"]}}}`)
	s.trusted().expect("write home/project/db/x allow", "write home/project/logs/x deny", "read home/project/mail/x deny")
	if c := s.load().Credentials; !c.Passes("A") || c.Passes("B") || c.Passes("C") {
		t.Errorf("the passed variables are %v", c.PassEnv)
	}
}
