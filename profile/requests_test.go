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
		`"allow": ["a.test"], "deny": [{"domain": "a.test", "when": "false", "unless": [{"path": "/q", "mutations": ["m"]}, {"when": "true"}, {"domain": "b.test"}, "/ok"]}]`: {
			"GET / deny", "POST /q deny", "POST /ok allow",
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
