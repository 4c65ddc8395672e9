package profile

import (
	"strings"
	"testing"
)

func TestCheckRequest(t *testing.T) {
	for keys, lines := range map[string][]string{
		`"allowedDomains": ["a.test"], "deny": [{"domain": "a.test", "access": "write", "unless": ["/Me/repo.git/", "/*/*/git-upload-pack"]}]`: {
			"GET /any allow", "POST /any deny", "POST /me/REPO.git allow", "POST /me/r%65po.git/x allow", "POST /me/repo.gitx deny",
			"POST /you/x/git-upload-pack allow", "POST /you/x/git-upload-pack/x deny", "POST /a/b/c/git-upload-pack deny",
			"POST /me/repo.git/../x deny", "POST /me/repo.git/%2e%2e/x deny", "POST /me/repo.git/%252e%252e/x deny", "POST /me/repo.git/..;/x deny",
			"GET /a%2fb deny", "GET /a%5Cb deny", "GET //a deny", "GET /./a deny", "GET /a%00 deny", "GET /%zz deny", "GET * deny", "GET /100%25 allow", "GET / allow",
		},
		`"allowedDomains": ["a.test"], "allow": [{"domain": "a.test", "access": "read"}, {"domain": "a.test", "path": "/up"}]`: {
			"GET /x allow", "POST /x ask", "POST /up/1 allow",
		},
		`"allow": [{"domain": "a.test", "access": "read"}], "strictAllowlist": true`: {"GET /@scope%2fname allow", "POST /x deny"},
		`"allow": ["a.test", {"domain": "a.test", "path": "/x"}], "ask": [{"domain": "a.test", "path": "/"}], "deny": [{"domain": "*.test", "path": "/a*/b"}]`: {
			"GET /x ask", "GET / ask", "GET /aa/b deny", "GET /aa/b/c deny", "GET /aa/bc ask",
		},
		`"allow": [{"domain": "a.test", "when": "true"}]`: {"GET / ask"},
		`"allow": ["a.test"], "deny": [{"domain": "a.test", "when": "false", "unless": [{"path": "/q", "mutations": ["m"]}, {"path": "/none", "mutations": []}, {"when": "true"}, {"domain": "b.test"}, "/ok"]}]`: {
			"GET / deny", "POST /q deny", "POST /none deny", "POST /ok allow",
		},
	} {
		s := newSite(t, layout{userJSON: inNetwork(keys)})
		network := s.merged().Network
		for _, line := range lines {
			words := strings.Fields(line)
			d := network.CheckRequest(Request{Target: s.target("a.test"), Method: words[0], Path: words[1], Write: words[0] != "GET"})
			if d.Verdict != Verdict(words[2]) {
				t.Errorf("%s: %s: got %s by %v", keys, line, d.Verdict, d.Rule)
			}
		}
	}
}

func TestBadRequestRulesAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`"path": "admin"`: "not a plain URL path", `"path": "/a?b=c"`: "not a plain URL path", `"unless": ["/a/../b"]`: "not a plain URL path", `"unless": [{}]`: "empty exception",
	} {
		s := newSite(t, layout{userJSON: inNetwork(`"deny": [{"domain": "a.test", ` + keys + `}]`)})
		s.contains(s.refusal(), want)
	}
}

func TestConditionsAreNoted(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"allow": [{"domain": "a.test", "when": "true"}, {"domain": "b.test", "access": "read", "path": "/x"}]`)})
	if got := s.notices(); !strings.Contains(got, `"a.test": sbx cannot evaluate`) || strings.Contains(got, "b.test") {
		t.Errorf("notices: %s", got)
	}
	s.contains(s.merged().Entries[1].Text, "b.test (reads /x)")
}

// A yes lasts for the entry that was asked under, so a repository's must not stand in for others.
func TestWhichEntryIsAskedUnder(t *testing.T) {
	s := newSite(t, layout{
		userJSON:    inNetwork(`"allow": [{"domain": "a.test", "access": "read"}], "ask": [{"domain": "a.test", "path": "/admin"}, "b.test"]`),
		sbxJSON:     inNetwork(`"ask": [{"domain": "a.test", "path": "/"}]`),
		managedJSON: inNetwork(`"ask": [{"domain": "a.test", "path": "/keys"}, {"domain": "a.test", "path": "/admin/x", "yesLasts": "request"}, {"domain": "b.test", "yesLasts": "request"}]`),
	})
	network := s.merged().Network
	for line, want := range map[string]Scope{"GET /x": ScopeProject, "POST /x": ScopeUser, "GET /keys": ScopeManaged, "GET /admin": ScopeUser, "GET /admin/x": ScopeManaged} {
		method, path, _ := strings.Cut(line, " ")
		if d := network.CheckRequest(Request{Target: s.target("a.test"), Method: method, Path: path, Write: method != "GET"}); d.Verdict != Ask || d.Rule.Scope != want {
			t.Errorf("%s: %s by %v, want a question from %s settings", line, d.Verdict, d.Rule, want)
		}
	}
	if d := network.CheckConnect(s.target("b.test")); d.Verdict != Ask || !d.Rule.EachTime {
		t.Errorf("b.test: %+v", d)
	}
}
