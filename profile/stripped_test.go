package profile

import (
	"strings"
	"testing"
)

func TestSecretsAreWithheldWhereMasksWouldNotWork(t *testing.T) {
	const token = "Zq3xV8mK2pL9wR4tY7nB"
	s := newSite(t, layout{"home/.npmrc": "registry=https://npm.test/\n//npm.test/:_authToken=" + token + "\n", "home/.config/gh/hosts.yml": "github.com:\n  user: me\n"})
	defer func(was bool) { masksByDefault = was }(masksByDefault)
	for _, masksByDefault = range []bool{true, false} {
		p, err := Load(Options{Dir: s.path("home/project"), Env: Environ{"HOME=" + s.path("home"), "GH_TOKEN=" + token}})
		if err != nil {
			t.Fatal(err)
		}
		if p.CheckVariable("GH_TOKEN", token).Allowed() || p.CheckRead("~/.npmrc").Allowed() || len(p.LoginSites()) > 0 != masksByDefault {
			t.Errorf("with masks %t, logins go to %v", masksByDefault, p.LoginSites())
		}
		if stripped := p.Credentials.Defaults.Stripped; masksByDefault {
			continue
		} else if len(stripped) != 1 || !strings.HasSuffix(stripped[0].Content, "registry=https://npm.test/\n//npm.test/:_authToken=\n") {
			t.Errorf("npm is given %q", stripped)
		}
		if d := p.CheckRead("~/.config/gh/hosts.yml"); !d.Allowed() {
			t.Errorf("a file with no secret is hidden by %v", d.Rule)
		}
	}
}
