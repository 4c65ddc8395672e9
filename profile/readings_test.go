package profile

import (
	"strings"
	"testing"
)

func TestDenyHoldsUnderEveryReading(t *testing.T) {
	const w = "home/project/"
	for text, lines := range map[string][]string{
		inFilesystem(`"denyRead": ["**/.env", "./secrets"]`):                                     {"read " + w + "a/.env deny", "read " + w + "secrets/k deny", "read " + w + "a/secrets allow"},
		inFilesystem(`"denyWrite": ["dist"], "allowWrite": ["../o"]`):                            {"write " + w + "dist/a deny", "write " + w + "a allow"},
		inFilesystem(`"deny": ["a"], "ask": ["b"]`):                                              {"read " + w + "a deny", "read " + w + "b deny"},
		inFilesystem(`"denyRead": ["~/"], "allowRead": ["."]`):                                   {"read " + w + "a deny"},
		inFilesystem(`"unprotect": [".vscode"]`):                                                 {"write " + w + ".vscode/a allow", "write " + w + ".idea/a deny"},
		inFilesystem(`"denyRead": ["$HOME/a", "${HOME}/b", " ~/c ", "$HOMER/d"]`):                {"read home/a deny", "read home/b deny", "read home/c deny", "read home/d allow"},
		inFilesystem(`"denyRead": ["$CLAUDE_PROJECT_DIR/a"]`):                                    {"read " + w + "a deny"},
		inFilesystem(`"denyRead": ["~/{a,b/{c, d}}.k"]`):                                         {"read home/a.k deny", "read home/b/d.k deny", "read home/b.k allow"},
		inFilesystem(`"denyRead": ["~/**.pem", "~/x**/y"]`):                                      {"read home/a/b.pem deny", "read home/b.pem deny", "read home/x1/z/y deny", "read home/y allow"},
		inFilesystem(`"allowWrite": ["~/{a,b}", "$HOME/c"]`):                                     {"write home/a deny", "write home/c deny"},
		inCredentials(`"files": [{"path": "k", "mode": "deny"}, {"path": "m", "mode": "mask"}]`): {"read " + w + "k deny", "read " + w + "m deny"},

		inPermissions(`"deny": ["Read(/**/.env)"]`):                     {"read " + w + "a/.env deny", "read elsewhere/.env allow"},
		inPermissions(`"deny": ["Read($ROOT/home/priv/**)"]`):           {"read home/priv/a deny", "read home/public allow"},
		inPermissions(`"allow": ["Edit($ROOT/home/out/**)"]`):           {"write home/out/a deny"},
		inPermissions(`"deny": ["Read(*.{pem,key})", "Read($HOME/a)"]`): {"read " + w + "x/a.key deny", "read home/a deny", "read " + w + "a.pub allow"},
	} {
		for _, file := range []string{userJSON, userSbxJSON, flagJSON} {
			newSite(t, layout{file: text}).expect(lines...)
		}
	}
}

func TestOneSlashLeavesTheSystemAndTheWorkspaceOpen(t *testing.T) {
	s := newSite(t, nil)
	top := strings.Split(s.root, "/")[1]
	s.write(projectJSON, inPermissions(`"deny": ["Read(/bin/**)", "Read(/usr/**)", "Edit(/`+top+`/**)", "Read(/etc/hosts)"]`))
	s.expect("read home/project/bin/a deny", "write home/project/"+top+"/a deny", "write home/project/a allow")
	s.contains(s.notices(), "one slash makes it relative")
	if p := s.load(); !p.CheckRead("/bin/sh").Allowed() || p.CheckRead("/etc/hosts").Allowed() {
		t.Error("want /bin/sh readable, and not /etc/hosts")
	}
	s.write(projectJSON, inPermissions(`"deny": ["Read(/etc/**)"]`))
	s.contains(s.notices(), "only to the agent's own tools")
	if p := s.load(); !p.CheckRead("/etc/hosts").Allowed() || !p.Permissions.Deny[1].Matched().Covers("/etc/hosts") {
		t.Error("want /etc closed to the agent's tools alone")
	}
}

func TestTooManyAlternatives(t *testing.T) {
	s := newSite(t, layout{sbxJSON: inFilesystem(`"denyRead": ["` + strings.Repeat("{a,b}", 40) + `"]`)})
	s.contains(s.refusal(), "too many paths")
}

func TestNegationsInTheSandbox(t *testing.T) {
	const w = "home/project/"
	for list, lines := range map[string][]string{
		`"Read(.env.*)", "Read(!.env.example)"`:         {"write " + w + "a/.env.example allow", "read " + w + "a/.env.local deny", "read " + w + ".env.d/.env.example deny"},
		`"Read(!.env.example)", "Read(.env.*)"`:         {"read " + w + ".env.example deny"},
		`"Read(.env.*)", "Edit(!.env.example)"`:         {"read " + w + ".env.example deny"},
		`"Edit(*.lock)", "Edit(!a/my.lock)"`:            {"write " + w + "a/my.lock allow", "write " + w + "b/my.lock deny"},
		`"Read(keys/**)", "Read(!keys/README)"`:         {"read " + w + "keys/README allow", "read " + w + "keys/a deny"},
		`"Read(keys/**)", "Read(!keys)"`:                {"read " + w + "keys/a deny"},
		`"Read(keys/**)", "Read(!keys/public/**)"`:      {"read " + w + "keys/public/a deny"},
		`"Read(~/project/a)", "Read(!a)", "Read(!~/a)"`: {"read " + w + "a deny"},
	} {
		newSite(t, layout{projectJSON: inPermissions(`"deny": [` + list + `]`)}).expect(lines...)
	}
	s := newSite(t, layout{userJSON: inPermissions(`"deny": ["Read(.env.*)"]`), projectJSON: inPermissions(`"deny": ["Read(!.env.example)"]`)})
	s.expect("read " + w + ".env.example deny")

	s = newSite(t, layout{projectJSON: inPermissions(`"deny": ["Read(.env.*)", "Read(!.env.example)"]`)})
	with := s.load()
	s.write(projectJSON, inPermissions(`"deny": ["Read(.env.*)"]`))
	if without := s.load(); without.Restricts(with) == "" || with.Restricts(without) != "" {
		t.Error("only the loss of a negation restricts")
	}
}

func TestFilesAboveTheWorkspaceOnlyTighten(t *testing.T) {
	const w = "home/project/"
	s := newSite(t, layout{
		w + ".git/HEAD": "ref: refs/heads/main\n", w + "packages/a/x": "",
		projectJSON:              inPermissions(`"deny": ["Read(.env)", "Edit(/packages/a/dist/**)"], "allow": ["Edit(~/out/**)", "WebFetch(domain:a.test)"]`),
		sbxJSON:                  inFilesystem(`"denyRead": ["~"], "allowRead": [".", "~/.ssh"]`),
		localJSON:                inPermissions(`"deny": ["Read(/local)"]`),
		w + "packages/.sbx.json": inNetwork(`"deniedDomains": ["b.test"]`),
		"home/.sbx.json":         "not read",
	})
	s.opts.Dir = s.path(w + "packages/a")
	check := func() {
		t.Helper()
		s.trusted().expect("read "+w+".env deny", "read "+w+"packages/a/.env deny", "write "+w+"packages/a/dist/x deny", "write "+w+"packages/a/x allow",
			"read "+w+"local deny", "read home/notes deny", "read home/.ssh/id deny", "write home/out/x deny", "connect a.test ask", "connect b.test deny")
		if p := s.load(); len(p.Notices) > 0 || p.Trust != TrustNotNeeded {
			t.Errorf("trust: %s; notices: %v", p.Trust, p.Notices)
		}
	}
	check()
	s.write(w+"packages/a/.git/HEAD", "ref: refs/heads/main\n")
	check()
}

func TestMainCheckoutLeavesItsWorktreesOpen(t *testing.T) {
	const w = "home/project/.claude/worktrees/w"
	s := newSite(t, layout{
		projectJSON:                               inPermissions(`"deny": ["Edit(.claude/**)", "Read(.env)"]`),
		"home/project/.git/worktrees/w/gitdir":    "$ROOT/" + w + "/.git\n",
		"home/project/.git/worktrees/w/commondir": "../..\n",
		w + "/.git":                               "gitdir: $ROOT/home/project/.git/worktrees/w\n",
	})
	s.opts.Dir = s.path(w)
	s.expect("write "+w+"/a allow", "read "+w+"/.env deny", "read home/project/.env deny")
}
