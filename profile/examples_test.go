package profile

import "testing"

// The examples of sandbox configuration in Claude Code's documentation.
func TestDocumentedPaths(t *testing.T) {
	runScenarios(t, []scenario{
		{"allowRead inside denyRead", layout{userJSON: inFilesystem(`"denyRead": ["~/"], "allowRead": ["~/projects"]`), "home/projects/a": "", "home/b": ""},
			[]string{"read home/projects/a allow", "read home/b deny"}},
		{"denyRead inside allowRead", layout{userJSON: inFilesystem(`"allowRead": ["~/"], "denyRead": ["~/.env"]`), "home/.env": "", "home/b": ""},
			[]string{"read home/.env deny", "read home/b allow"}},
		{"glob inside allowRead", layout{userJSON: inFilesystem(`"allowRead": ["~/"], "denyRead": ["~/**/.env"]`), "home/.env": "", "home/a/b/.env": "", "home/a/c": ""},
			[]string{"read home/.env deny", "read home/a/b/.env deny", "read home/a/c allow"}},
		{"dot in project settings", layout{projectJSON: inFilesystem(`"denyRead": ["~/"], "allowRead": ["."]`), "home/project/a": "", "home/b": ""},
			[]string{"read home/project/a allow", "read home/b deny"}},
		{"dot in user settings", layout{userJSON: inFilesystem(`"denyRead": ["~/"], "allowRead": ["."]`), "home/project/a": "", "home/.claude/a": ""},
			[]string{"read home/project/a deny", "read home/.claude/a allow"}},
		{"relative to the project", layout{projectJSON: inFilesystem(`"denyWrite": ["./output"]`), "home/project/output/a": ""},
			[]string{"write home/project/output/a deny", "write home/project/.claude-output allow"}},
		{"trailing slash and stars", layout{userJSON: inFilesystem(`"denyRead": ["~/keys/"], "allowWrite": ["~/build/**"]`), "home/keys/a": "", "home/build/a": ""},
			[]string{"read home/keys deny", "read home/keys/a deny", "write home/build/new allow", "write home/new deny"}},
		{"read globs", layout{userJSON: inFilesystem(`"denyRead": ["$ROOT/srv/**/*.pem", "~/keys/*.pem"]`), "srv/a/b.pem": "", "home/keys/a.pem": "", "home/keys/x/a.pem": ""},
			[]string{"read srv/a/b.pem deny", "read home/keys/a.pem deny", "read home/keys/x/a.pem allow"}},
		{"write globs", layout{flagJSON: inFilesystem(`"allowWrite": ["./src/*"]`), "flag/src/a/f": "", "flag/b": ""},
			[]string{"write flag/src/a/f allow", "write flag/b deny"}},
		{"a class is also a name", layout{projectJSON: inFilesystem(`"denyRead": ["./app/[slug]"]`), "home/project/app/[slug]/a": "", "home/project/app/s": "", "home/project/app/x": ""},
			[]string{"read home/project/app/[slug]/a deny", "read home/project/app/s deny", "read home/project/app/x allow"}},
		{"an invalid class and braces", layout{
			projectJSON:                  inFilesystem(`"denyRead": ["./app/[user-id]", "~/data/{keys,tokens}"]`),
			"home/project/app/[user-id]": "", "home/project/app/u": "", "home/data/{keys,tokens}": "", "home/data/keys": "",
		}, []string{"read home/project/app/[user-id] deny", "read home/project/app/u allow", "read home/data/{keys,tokens} deny", "read home/data/keys deny"}},
	})
}

// Loading this one would walk the whole machine.
func TestWildcardInFirstComponent(t *testing.T) {
	s := newSite(t, layout{userJSON: `{"sandbox": {"filesystem": {"denyRead": ["/**/*.pem"]}}, "permissions": {"deny": ["Read(//**/.env)"]}}`})
	rules := s.merged().Files.DenyRead
	if len(rules) != 2 || !rules[0].Covers("/srv/a/b.pem") || rules[0].Covers("/srv/a/b.txt") || !rules[1].Covers("/x/y/.env") {
		t.Errorf("DenyRead = %+v", rules)
	}
}

func TestDocumentedHosts(t *testing.T) {
	runScenarios(t, []scenario{
		{"no list", layout{userJSON: inNetwork(``)}, []string{"connect example.com ask"}},
		{"an empty list", layout{userJSON: inNetwork(`"allowedDomains": []`)}, []string{"connect example.com ask"}},
		{"one port", layout{userJSON: inNetwork(`"allowedDomains": ["api.example.com:443"]`)},
			[]string{"connect api.example.com:443 allow", "connect api.example.com:80 ask"}},
		{"IPv6", layout{userJSON: inNetwork(`"allowedDomains": ["[::1]"]`)}, []string{"connect [::1]:1 allow", "connect [::2]:1 ask"}},
		{"IPv6 with a port", layout{userJSON: inNetwork(`"allowedDomains": ["[::1]:443"]`)}, []string{"connect [::1]:443 allow", "connect [::1]:80 ask"}},
		{"ambiguous IPv6 allows one reading", layout{userJSON: inNetwork(`"allowedDomains": ["2001:db8::1:443"]`)},
			[]string{"connect [2001:db8::1]:443 allow", "connect [2001:db8::1:443]:443 ask"}},
		{"ambiguous IPv6 denies both", layout{userJSON: inNetwork(`"allowedDomains": ["*"], "deniedDomains": ["2001:db8::1:443"]`)},
			[]string{"connect [2001:db8::1]:443 deny", "connect [2001:db8::1:443]:80 deny", "connect [2001:db8::1]:80 allow"}},
		{"a trailing dot", layout{userJSON: inNetwork(`"allowedDomains": ["*"], "deniedDomains": ["example.com."]`)},
			[]string{"connect example.com deny", "connect example.org allow"}},
		{"WebFetch allows all", layout{userJSON: inPermissions(`"allow": ["WebFetch(domain:*)"]`)}, []string{"connect example.com allow"}},
		{"WebFetch denies all", layout{userJSON: inPermissions(`"allow": ["WebFetch(domain:a.test)"], "deny": ["WebFetch(domain:*)"]`)}, []string{"connect a.test deny"}},
		{"bare WebFetch", layout{userJSON: inPermissions(`"allow": ["WebFetch"]`)}, []string{"connect example.com ask"}},
		{"WebFetch wildcards", layout{userJSON: inPermissions(`"allow": ["WebFetch(domain:*.a.test)", "WebFetch(domain:example.*)"]`)},
			[]string{"connect x.y.a.test allow", "connect a.test ask", "connect example.org ask"}},
	})
}

func TestRulesFeedTheSandbox(t *testing.T) {
	tree := func(file, permissions string) layout {
		files := layout{file: inPermissions(permissions)}
		for _, name := range []string{".env", "sub/.env", "sample.env", "docs/a", "secrets/a", "src/a", "src/components/a", "x/src/components/a", "Finance (2024)/a", "../.env", "../.claude/secrets/a", "../out/a"} {
			files["home/project/"+name] = ""
		}
		return files
	}
	const project = "home/project/"
	runScenarios(t, []scenario{
		{"a bare name", tree(userJSON, `"deny": ["Read(.env)"]`), []string{"read " + project + ".env deny", "read " + project + "sub/.env deny", "read home/.env allow"}},
		{"any depth", tree(projectJSON, `"deny": ["Read(**/.env)"]`), []string{"read " + project + ".env deny", "read " + project + "sub/.env deny", "read home/.env allow"}},
		{"dot slash", tree(projectJSON, `"deny": ["Read(./.env)"]`), []string{"read " + project + "sub/.env deny", "read " + project + "docs/a allow"}},
		{"slash in a project", tree(projectJSON, `"deny": ["Edit(/src/**)"]`), []string{"write " + project + "src/a deny", "read " + project + "src/a allow", "write " + project + "x/src/components/a allow"}},
		{"slash in user settings", tree(userJSON, `"deny": ["Read(/secrets/**)"]`), []string{"read home/.claude/secrets/a deny", "read " + project + "secrets/a deny", "read " + project + "docs/a allow"}},
		{"two slashes", tree(userJSON, `"allow": ["Edit(/$ROOT/home/out/**)"]`), []string{"write home/out/a allow", "write home/.env deny"}},
		{"one segment", tree(projectJSON, `"deny": ["Edit(src/**)"]`), []string{"write " + project + "src/a deny", "write " + project + "x/src/components/a deny", "write " + project + "docs/a allow"}},
		{"two segments", tree(projectJSON, `"deny": ["Edit(src/components/**)"]`), []string{"write " + project + "src/components/a deny", "write " + project + "x/src/components/a allow"}},
		{"parentheses", tree(projectJSON, `"deny": ["Edit(./Finance (2024)/**)"]`), []string{"write " + project + "Finance (2024)/a deny", "write " + project + "docs/a allow"}},
		{"negation", tree(projectJSON, `"deny": ["Read(*.env)", "Read(!sample.env)"]`), []string{"read " + project + "sample.env allow", "read " + project + ".env deny"}},
		{"a path that escapes", tree(projectJSON, `"deny": ["Read(../.env)"], "allow": ["Edit(../out)"]`), []string{"read home/.env deny", "write home/out/a deny", "read " + project + ".env allow"}},
		{"rules with no effect", tree(projectJSON, `"deny": ["Write(docs/**)", "Read", "Edit"], "ask": ["Read(.env)"]`), []string{"write " + project + "docs/a allow", "read " + project + ".env allow"}},
		{"additionalDirectories", tree(projectJSON, `"additionalDirectories": ["../out"]`), []string{"write home/out/a allow", "write home/.env deny"}},
	})
}

func TestNewerFileLists(t *testing.T) {
	runScenarios(t, []scenario{{"allow, ask and deny", layout{
		userJSON: inFilesystem(`"allow": ["~/a", {"path": ["~/b", "~/c"]}],
			"deny": ["~/a/hidden", {"path": "~/a/kept", "access": "write"}],
			"ask": [{"path": "~/c", "reason": "ask first", "yesLasts": "session"}]`),
		"home/a/hidden": "", "home/a/kept": "", "home/b/f": "", "home/c/f": "",
	}, []string{
		"write home/a/new allow", "write home/b/f allow", "read home/a/hidden deny", "write home/a/hidden deny",
		"read home/a/kept allow", "write home/a/kept deny", "read home/c/f deny", "write home/c/f deny",
	}}})
}
