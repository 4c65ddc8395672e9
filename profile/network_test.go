package profile

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestCheckConnect(t *testing.T) {
	user := func(keys string) layout { return layout{userJSON: inNetwork(keys)} }
	runScenarios(t, []scenario{
		{"deny, ask, allow", user(`"allowedDomains": ["*.test"], "ask": ["a.test", "b.test"], "deny": ["b*.test"]`),
			[]string{"connect a.test ask", "connect b.test deny", "connect b.x.test deny", "connect c.test allow"}},
		{"ask does not soften a refusal", layout{userJSON: inNetwork(`"strictAllowlist": true, "allowedDomains": ["a.test"]`), sbxJSON: inNetwork(`"ask": ["*"]`)},
			[]string{"connect a.test ask", "connect b.test deny"}},
		{"no prompts", layout{userJSON: inPermissions(`"denyInsteadOfPrompting": true`), flagJSON: inNetwork(`"allow": ["a.test", "b.test"], "ask": ["b.test"]`)},
			[]string{"connect a.test allow", "connect b.test deny", "connect c.test deny"}},
		{"managed only", layout{managedJSON: inNetwork(`"allowManagedDomainsOnly": true, "allowedDomains": ["a.test"]`), userJSON: inNetwork(`"allow": ["b.test"], "allowLocalPorts": [80]`)},
			[]string{"connect a.test allow", "connect b.test deny", "connect localhost:80 deny"}},
		{"a partial deny or ask closes a host that is not inspected", user(`"allowedDomains": ["*.test"], "tlsTerminate": {"excludeDomains": ["a.test", "b.test"]},
			"deny": [{"domain": "a.test", "when": "false"}], "ask": [{"domain": ["b.test", "c.test"], "access": "write"}]`),
			[]string{"connect a.test deny", "connect b.test deny", "connect c.test allow"}},
		{"a partial allow opens only a host that is inspected", user(`"allowedDomains": ["b.test"], "tlsTerminate": {"excludeDomains": ["b.test", "c.test"]},
			"allow": [{"domain": ["a.test", "b.test", "c.test"], "access": "read"}, "c.test"]`),
			[]string{"connect a.test allow", "connect b.test ask", "connect c.test allow"}},
		{"wildcards leave this machine closed", user(`"allowedDomains": ["*", "0.0.0.0/0", "::/0"]`), []string{
			"connect 192.0.2.1 allow", "connect 10.0.0.1 allow", "connect localhost ask", "connect a.localhost ask", "connect 127.0.0.2 ask", "connect [::1] ask",
			"connect 0.0.0.0 ask", "connect 169.254.169.254 ask", "connect [fd00:ec2::254] ask", "connect [64:ff9b::a9fe:a9fe] ask",
		}},
		{"a local port under every spelling", user(`"allowedDomains": ["127.0.0.1:5432", "169.254.1.1"]`), []string{
			"connect localhost:5432 allow", "connect [::1]:5432 allow", "connect db.localhost:5432 allow", "connect localhost:5433 ask", "connect 127.0.0.2:5432 ask", "connect 169.254.1.1 allow",
		}},
		{"a deny under every spelling", user(`"allowedDomains": ["*", "localhost"], "deniedDomains": ["127.0.0.1:22", "192.0.2.1"]`),
			[]string{"connect localhost:22 deny", "connect localhost:23 allow", "connect 0.0.0.0:22 deny", "connect [2002:c000:201::] deny"}},
	})
}

func TestLocalPorts(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"allowedDomains": ["localhost:5432", "[::1]:80", "a.test:81", "*:82", "localhost"], "allowLocalPorts": [5432, 3000, 22], "deniedDomains": ["127.0.0.1:22"]`)})
	if got := s.merged().Network.LocalPorts(); !slices.Equal(got, []uint16{80, 3000, 5432}) {
		t.Errorf("LocalPorts = %v", got)
	}
}

func TestCheckName(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"strictAllowlist": true, "allowedDomains": ["a.test:22", "b.test", "c.test:22", "d.test"], "deniedDomains": ["b.test:443", "c.test"], "ask": ["d.test"]`)})
	network := s.merged().Network
	for name, want := range map[string]Verdict{"a.test": Allow, "b.test": Allow, "c.test": Deny, "d.test": Ask, "e.test": Deny} {
		if got := network.CheckName(s.target(name).Host).Verdict; got != want {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
	if got := new(Network).CheckName(s.target("e.test").Host).Verdict; got != Ask {
		t.Errorf("with no settings: %s", got)
	}
}

func TestCheckResolved(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"allowedDomains": ["*", "0.0.0.0/0", "127.0.0.1:3000", "172.16.0.9"], "deniedDomains": ["198.51.100.0/24"], "deniedResolvedAddresses": ["172.16.0.0/12"]`)})
	network, own := s.merged().Network, []netip.Addr{netip.MustParseAddr("192.168.1.5")}
	check := func(target string, want bool, addrs ...string) {
		t.Helper()
		for _, addr := range addrs {
			if d := network.CheckResolved(s.target(target), netip.MustParseAddr(addr), own); d.Allowed() != want {
				t.Errorf("%s at %s: %s by %v", target, addr, d.Verdict, d.Rule)
			}
		}
	}
	check("myapp.test", true, "192.0.2.1", "10.0.0.1", "192.168.1.6", "2001:db8::1", "64:ff9b::c000:201", "172.16.0.9")
	check("myapp.test", false, "127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "::", "169.254.169.254", "fe80::1%eth0", "224.0.0.1", "ff02::1", "255.255.255.255",
		"100.100.100.200", "fd00:ec2::254", "192.168.1.5", "::ffff:192.168.1.5", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::", "198.51.100.7", "64:ff9b::c633:6407", "172.16.0.1")
	check("myapp.test:3000", true, "127.0.0.1")
	check("app.localhost", true, "127.0.0.1", "::1")
	check("localhost", false, "169.254.169.254")
	check("172.16.0.1", true, "172.16.0.1")
}

func TestSaveAllowedHost(t *testing.T) {
	s := newSite(t, layout{"home/dotfiles/sbx.json": "// mine\n{\"other\": 1 /* kept */}", "home/.config/sbx/x": "", "home/other/x": ""})
	s.must(os.Symlink("../../dotfiles/sbx.json", s.path(userSbxJSON)))
	places := s.merged().Places
	var saves sync.WaitGroup
	for i := range 8 {
		target := s.target(fmt.Sprintf("h%d.test:%d", i/2, []int{443, 22}[i/4]))
		saves.Go(func() {
			if err := SaveAllowedHost(places, target); err != nil {
				t.Error(err)
			}
		})
	}
	saves.Wait()
	s.expect("connect h0.test:80 allow", "connect h1.test allow", "connect h2.test:22 allow", "connect h3.test:22 allow", "connect h3.test:443 ask")
	if n := len(s.merged().Network.Allow); n != 4 {
		t.Errorf("%d entries, want 4", n)
	}
	saved, err := os.ReadFile(s.path("home/dotfiles/sbx.json"))
	s.must(err)
	s.contains(string(saved), "// mine\n", `"other": 1, /* kept */`, "h0.test")
	s.opts.Dir = s.path("home/other")
	s.expect("connect h0.test ask")
}

func TestLikelyMistakesAreNamed(t *testing.T) {
	s := newSite(t, layout{userJSON: inPermissions(`"allow": ["WebFetch(domain:a..test)", "WebFetch(domain:b.test)"], "deny": ["Read(*.{pem,key})", "Read({{name}}/*)"]`)})
	s.expect("connect b.test allow")
	s.contains(s.notices(), `"WebFetch(domain:a..test)" is ignored: not a valid rule`)
	if got := s.notices(); strings.Contains(got, "\n") {
		t.Errorf("notices: %s", got)
	}
	s.write(userJSON, inPermissions(`"deny": ["WebFetch(domain:a..test)"]`))
	s.contains(s.refusal(), "invalid host name")
	s.write(userJSON, inNetwork(`"allowedDomains": ["a.test,b.test"]`))
	s.contains(s.refusal(), "give each host an entry")
}

func TestExplanationNamesTheUsersOwnProxy(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"httpProxyPort": 8080`)})
	x, err := s.load().Explain(ActionConnect, "a.test")
	s.must(err)
	s.contains(x.Hint, "your own proxy on port 8080")
}
