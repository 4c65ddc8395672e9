package profile

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestPrecedence(t *testing.T) {
	s := newSite(t, nil)
	for i, file := range []string{userJSON, userSbxJSON, projectJSON, sbxJSON, localJSON, flagJSON, managedJSON, "managed/managed-settings.d/10.json", "managed/managed-settings.d/20.json"} {
		s.write(file, inNetwork(fmt.Sprintf(`"httpProxyPort": %d, "allowedDomains": ["h%d.test"]`, i+1, i)))
		if file == flagJSON {
			s.opts.Settings = s.path(file)
		}
		if n := s.trusted().merged().Network; int(n.HTTPProxyPort) != i+1 || len(n.Allow) != i+1 {
			t.Errorf("with %s: port %d, %d hosts", file, n.HTTPProxyPort, len(n.Allow))
		}
	}
	s.write("managed/managed-settings.d/.30.json", "not read")
	s.write("managed/managed-settings.d/30.json.bak", "not read")
	s.write("managed/managed-settings.d/40.json", "")
	s.write("managed/managed-settings.d/50.json", inNetwork(`"strictAllowlist": "true"`))
	s.expect("connect h0.test allow", "connect other.test deny")
}

func TestAnchors(t *testing.T) {
	for file, anchor := range map[string]string{
		userJSON: "home/.claude", userSbxJSON: "home/.config/sbx", projectJSON: "home/project", sbxJSON: "home/project",
		localJSON: "home/project", flagJSON: "flag", managedJSON: "home/project",
	} {
		s := newSite(t, layout{file: `{"sandbox": {"filesystem": {"denyRead": ["a", "/b", "//c"]}}, "permissions": {"deny": ["Read(/d)", "Read(//e)", "Read(f/g)", "Read(~/h)"]}}`})
		var got []string
		for _, r := range s.merged().Files.DenyRead {
			got = append(got, r.Pattern.String())
		}
		want := slices.Compact([]string{
			s.path(anchor + "/a"), s.path("home/project/a"), "/b", "/c", s.path(anchor + "/d"), s.path("home/project/d"), "/e", s.path("home/project/f/g"), s.path("home/h"),
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", file, got, want)
		}
	}
}

func TestFlags(t *testing.T) {
	s := newSite(t, layout{"home/project/sub/a": "", "home/docs/a": ""})
	s.opts.Workspace, s.opts.Dir = s.opts.Dir, s.path("home/project/sub")
	s.opts.DenyRead, s.opts.AddDirs, s.opts.Unprotect = []string{"a"}, []string{"../../docs"}, []string{"../.mcp.json"}
	s.opts.Settings = ` {"sandbox": {"network": {"allowedDomains": ["a.test"]}}}`
	s.expect("read home/project/sub/a deny", "write home/docs/a allow", "write home/docs/.mcp.json deny", "write home/project/.mcp.json allow", "connect a.test allow")
	if got := s.load().CheckRead("a").Rule.String(); got != `--deny-read "a"` {
		t.Errorf("the rule is %s", got)
	}
}

func TestClaudeConfigDir(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"allowedDomains": ["a.test"]`), "other/settings.json": inNetwork(`"allowedDomains": ["b.test"]`)})
	s.opts.Env = s.opts.Env.With(s.path("other"), "CLAUDE_CONFIG_DIR")
	s.expect("connect a.test ask", "connect b.test allow")
}

func TestSettingSources(t *testing.T) {
	s := newSite(t, layout{
		userJSON:     `{"sandbox": {"network": {"allowedDomains": ["user.test"]}, "credentials": {"files": [{"path": "~/token", "mode": "deny"}]}}}`,
		sbxJSON:      inNetwork(`"allowedDomains": ["project.test"]`),
		localJSON:    inNetwork(`"allowedDomains": ["local.test"]`),
		"home/token": "",
	}).trusted()
	s.expect("connect user.test allow", "connect local.test allow")
	s.opts.SettingSources = []Scope{ScopeProject}
	s.expect("connect user.test ask", "connect project.test allow", "connect local.test ask", "read home/token deny", "write "+localJSON+" deny")
	s.opts.SettingSources = []Scope{}
	s.expect("connect project.test ask")
}

func TestLocalFileIsAtTheMainCheckout(t *testing.T) {
	s := newSite(t, layout{
		localJSON:                              inPermissions(`"deny": ["Edit(/src/**)"]`),
		projectJSON:                            inNetwork(`"deniedDomains": ["a.test"]`),
		"home/project/.git/worktrees/w/gitdir": "$ROOT/home/w/.git\n",
		"home/project/.git/worktrees/w/commondir": "../..\n",
		"home/w/.git":            "gitdir: $ROOT/home/project/.git/worktrees/w\n",
		"home/w/src/a":           "",
		"home/project/sub/src/a": "",
	})
	for dir, host := range map[string]string{"home/w": "ask", "home/project/sub": "deny"} {
		s.opts.Dir = s.path(dir)
		s.expect("write "+dir+"/src/a deny", "write "+dir+"/b allow", "connect a.test "+host)
	}
}

func TestHomeAsWorkspace(t *testing.T) {
	s := newSite(t, layout{userJSON: inNetwork(`"allowedDomains": ["a.test"]`)})
	s.opts.Dir = s.path("home")
	if p := s.merged(); len(p.Entries) != 1 || p.Trust != TrustNotNeeded {
		t.Errorf("the user's file was also read as the project's: %+v", p.Entries)
	}
}

func TestWhatIsNotAFile(t *testing.T) {
	s := newSite(t, nil)
	s.must(os.Mkdir(s.path(sbxJSON), 0o500))
	s.load() // a reservation

	s.opts.Settings = s.path(sbxJSON)
	s.contains(s.refusal(), "is a directory")
	s.opts.Settings = "missing.json"
	s.contains(s.refusal(), "home/project/missing.json does not exist")
	s.opts.Settings = ""

	s.write(projectJSON+"/inside", "")
	s.contains(s.refusal(), projectJSON+": is a directory")
	s.must(os.RemoveAll(s.path(projectJSON)))
	s.must(syscall.Mkfifo(s.path(projectJSON), 0o600))
	s.contains(s.refusal(), projectJSON+": not a regular file")
}

func TestWorkspaceSections(t *testing.T) {
	s := newSite(t, layout{userSbxJSON: inSandbox(`"workspaces": {
		"~/project/": {"presets": ["go"], "filesystem": {"denyWrite": ["keep"]}},
		"~/other": {"network": {"allowedDomains": ["other.test"]}}}`)})
	s.expect("connect proxy.golang.org allow", "write home/project/keep deny", "connect other.test ask")
	s.must(os.Symlink("project", s.path("home/other")))
	s.contains(s.refusal(), "through a link", `write "home/project"`)
}

const srtFile = `{
	"network": {"allowedDomains": ["srt.test"], "deniedDomains": ["*:22"], "deniedDomainReasons": {"*:22": "use HTTPS"}},
	"filesystem": {"denyRead": [], "allowWrite": ["out"], "denyWrite": []}, "allowPty": true, "bwrapPath": "/opt/bwrap"}`

func TestSRTFile(t *testing.T) {
	s := newSite(t, layout{
		flagJSON:             srtFile,
		userJSON:             `{"sandbox": {"network": {"allowedDomains": ["user.test"]}, "filesystem": {"denyRead": ["~/private"]}}}`,
		managedJSON:          inNetwork(`"allowedDomains": ["managed.test"]`),
		"home/project/out/a": "", "home/.aws/credentials": "", "home/private": "",
	})
	s.expect("write home/project/out/a allow", "write home/project/a deny", "read home/.aws/credentials allow", "read home/private deny",
		"connect srt.test allow", "connect srt.test:22 deny", "connect managed.test allow", "connect user.test deny")
	if p := s.load(); p.Network.CheckConnect(s.target("a.test:22")).Rule.Reason != "use HTTPS" || p.Isolation.BwrapPath != "/opt/bwrap" {
		t.Errorf("%+v", p)
	}
	s.write(managedJSON, inCredentials(`"preset": "standard"`))
	s.expect("read home/.aws/credentials deny")

	s.write(flagJSON, `{"network": {"allowedDomains": []}}`)
	s.contains(s.refusal(), `must have "network.deniedDomains"`, `inside "sandbox"`)
}

func TestReplaceNetwork(t *testing.T) {
	s := newSite(t, layout{flagJSON: srtFile, managedJSON: inNetwork(`"deniedDomains": ["managed.test"]`)})
	s.opts.DenyHosts = []string{"flag.test"}
	line := []byte(`{"network": {"allowedDomains": ["new.test", "managed.test", "flag.test"], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`)
	p := s.load()
	next, _, err := p.ReplaceNetwork(line)
	s.must(err)
	for target, want := range map[string]Verdict{"new.test:22": Allow, "srt.test": Deny, "managed.test": Deny, "flag.test": Deny} {
		if got := next.CheckConnect(s.target(target)).Verdict; got != want {
			t.Errorf("%s: %s, want %s", target, got, want)
		}
	}
	if !p.Network.CheckConnect(s.target("srt.test")).Allowed() {
		t.Error("the old policy changed")
	}
	for _, bad := range []string{"", "{", "{}", `{"network": {}}`} {
		if _, _, err := p.ReplaceNetwork([]byte(bad)); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}

	s.write(managedJSON, inNetwork(`"allowManagedDomainsOnly": true`))
	next, notices, err := s.load().ReplaceNetwork(line)
	s.must(err)
	if next.CheckConnect(s.target("new.test")).Allowed() || len(notices) != 1 {
		t.Errorf("the lock did not hold: %v", notices)
	}
}

func TestGuardsOnSecretsHoldBesideAnSRTFile(t *testing.T) {
	s := newSite(t, layout{
		userJSON: inSandbox(`"network": {"tlsTerminate": {"caCertPath": "~/ca.pem", "caKeyPath": "~/ca.key"}},
			"credentials": {"awsPairs": [{"accessKeyIdVar": "ID", "secretAccessKeyVar": "KEY"}]}`),
		flagJSON: `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`,
	})
	s.expect("read home/ca.key deny", "read home/ca.pem allow")
	if len(s.merged().Credentials.AWSPairs) != 1 {
		t.Error("the signing key would travel like any other secret")
	}
}

// A name that is not UTF-8 would match no workspace, and its section would be lost.
func TestWorkspaceNamesAreUTF8(t *testing.T) {
	section := func(name string) string {
		return inSandbox(`"workspaces": {"~/` + name + `": {"filesystem": {"denyRead": ["x"]}}}`)
	}
	s := newSite(t, layout{userJSON: section("caf\u00e9"), "home/caf\u00e9/x": ""})
	s.opts.Dir = s.path("home/caf\u00e9")
	s.expect("read home/caf\u00e9/x deny")
	s.write(userJSON, section("caf\xe9"))
	s.contains(s.refusal(), "settings.json:1", "save the file as UTF-8")

	places := Places{Config: s.path("config"), Workspace: "/caf\xe9"}
	if err := SaveAllowedHost(places, s.target("a.test")); err == nil {
		t.Error("a section was saved that could not be read back")
	}
}

func TestFileThatIsDeletedAndWrittenAgain(t *testing.T) {
	const deny = `{"sandbox": {"filesystem": {"denyRead": ["~/secret"]}}}`
	for file, deleted := range map[string]string{
		userJSON: userJSON, projectJSON: "home/project/.claude", "managed/managed-settings.d/10.json": "managed/managed-settings.d",
	} {
		s := newSite(t, layout{file: deny})
		s.load()
		s.must(os.RemoveAll(s.path(deleted)))
		written := make(chan bool)
		time.AfterFunc(50*time.Millisecond, func() { s.write(file, deny); close(written) })
		if s.load().CheckRead(s.path("home/secret")).Allowed() {
			t.Errorf("%s: its deny was missed", file)
		}
		<-written
	}
	s := newSite(t, layout{sbxJSON: deny})
	s.load()
	s.must(os.Remove(s.path(sbxJSON)))
	if p := s.load(); !p.CheckRead(s.path("home/secret")).Allowed() || len(p.Places.knownIn(s.opts.Dir)) > 0 {
		t.Error("a file that stays away is not forgotten")
	}
}

func TestMisplacedDeniesHold(t *testing.T) {
	const files, hosts = `"denyRead": ["~/a"], "allowWrite": ["~/out"]`, `"deniedDomains": ["a.test"], "allowedDomains": ["c.test"]`
	for _, stray := range []string{
		`"filesystem": {` + files + `}, "network": {` + hosts + `}`,
		files + `, ` + hosts,
		`"Sandbox": {"filesystem": {` + files + `}, "network": {` + hosts + `}}`,
		`"filesystem": {"deny": ["~/a"]}, "network": {"deny": ["a.test"]}`,
		`"permission": {"deny": ["Read(~/a)", "WebFetch(domain:a.test)"], "allow": ["Edit(~/out)"]}`,
		`"deny": ["Read(~/a)"], "deniedDomains": ["a.test"], "files": 1`,
		`"credentials": {"files": [{"path": "~/a", "mode": "deny"}, {"path": "~/b", "mode": "mask"}]}, "deniedDomains": ["a.test"], "deny": true`,
	} {
		s := newSite(t, layout{"home/a": "", "home/b": "", userJSON: `{` + stray + `, "sandbox": {"network": {"allowedDomains": ["a.test", "b.test"]}}}`})
		s.expect("read home/a deny", "read home/b allow", "write home/out deny", "connect a.test deny", "connect b.test allow")
		if s.contains(s.notices(), "is ignored, but for its denies"); s.load().Network.CheckConnect(s.target("c.test")).Allowed() {
			t.Errorf("%s: its allow counts", stray)
		}
	}
	s := newSite(t, layout{sbxJSON: `{"filesystem": {"denyRead": "a"}}`})
	s.contains(s.refusal(), `"denyRead" takes an array`)
}
