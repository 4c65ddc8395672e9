package permit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/permrule"
	"sbx/profile"
)

// The tests in this file are the examples in Claude Code's documentation.
// "Stricter" marks where sbx refuses or asks and Claude Code would not.

func TestBashPatterns(t *testing.T) {
	s := newSite(t)
	for _, tc := range []struct {
		rule         string
		matches, not list
		stricter     list
	}{
		{rule: "allow Bash(npm run build)", matches: list{"npm run build"}, not: list{"npm run build --watch"}},
		{rule: "allow Bash(npm run *)", matches: list{"npm run build", "npm run test --watch", "npm run"}, not: list{"npm install"}},
		{rule: "allow Bash(git log * main)", matches: list{"git log --oneline main", "git log -5 main", "git log --output=file main"}, not: list{"git log main", "git push origin main"}},
		{rule: "allow Bash(git * main)", matches: list{"git merge main", "git push origin main", "git -c core.fsmonitor=script diff main", "git checkout main"}, not: list{"git log"}},
		{rule: "allow Bash(* --version)", matches: list{"node --version", "bash -c 'echo hi' --version"}, not: list{"node -v"}},
		{rule: "allow Bash(* --help *)", matches: list{"npm --help x"}, not: list{"npm --help"}},
		{rule: "allow Bash(ls *)", matches: list{"ls -la", "ls"}, not: list{"lsof"}},
		{rule: "allow Bash(ls:*)", matches: list{"ls -la", "ls"}, not: list{"lsof"}},
		{rule: "allow Bash(ls*)", matches: list{"ls -la", "lsof"}},
		{rule: "allow Bash(git log *)", matches: list{"git log"}},
		{rule: "allow Bash(git *)", matches: list{"git log --oneline --all"}},
		{rule: "allow Bash(git:* push)", not: list{"git push"}},
		{rule: "allow Bash(npm test *)", matches: list{"timeout 30 npm test", "NODE_ENV=test npm test"}, not: list{"FOO=bar npm test"}},
		{rule: "allow Bash(grep *)", matches: list{"xargs grep pattern"}, not: list{"xargs -n1 grep pattern"}},
		{rule: "allow Bash(devbox run *)", matches: list{"devbox run rm -rf ."}},
		{rule: "allow Bash(curl http://github.com/ *)", matches: list{"curl http://github.com/ -s"}, not: list{"curl -X GET http://github.com/x", "curl https://github.com/x", "URL=http://github.com && curl $URL"}},
		{rule: `allow Bash(run \* now)`, matches: list{"run * now"}, not: list{"run it now"}},
		{rule: "allow Bash(run * now:*)", matches: list{"run * now"}, not: list{"run it now"}},
		{rule: "deny Bash(curl *)", matches: list{"curl https://example.com"}, not: list{"curly"}, stricter: list{"/usr/bin/curl https://example.com", "sh -c 'curl https://example.com'"}},
		{rule: "deny Bash(rm *)", matches: list{"rm -rf build/", "FOO=bar rm -rf tmp/"}, stricter: list{"/bin/rm -rf build/", "bash -c 'rm -rf build/'"}},
		{rule: "deny Bash(git push *)", matches: list{"git push origin main"}, stricter: list{"git -C . push origin main", "git -c push.default=current push origin main", "git 'push' origin main"}},
		{rule: "ask Bash(git clean *)", matches: list{"cd /tmp && git clean -f", `echo "$(git clean -f)"`}},
	} {
		j := s.judge(Default, tc.rule)
		verdict, text, _ := strings.Cut(tc.rule, " ")
		byRule := func(command string) bool {
			d := j.Decide(s.call("Bash", command))
			return d.Rule.Text == text && string(d.Verdict) == verdict
		}
		for _, command := range append(tc.matches, tc.stricter...) {
			if !byRule(command) {
				t.Errorf("%s does not match %q", tc.rule, command)
			}
		}
		for _, command := range tc.not {
			if byRule(command) {
				t.Errorf("%s matches %q", tc.rule, command)
			}
		}
	}
}

func TestBashDecisions(t *testing.T) {
	s := newSite(t)
	const retry = `{"command": "curl example.com", "dangerouslyDisableSandbox": true}`
	for _, tc := range []struct {
		rules, commands list
		want            profile.Verdict
	}{
		{list{"deny Bash(aws *)", "allow Bash(aws s3 ls)"}, list{"aws s3 ls"}, deny},
		{list{"allow Bash(safe-cmd *)"}, list{"safe-cmd && other-cmd"}, ask},
		{list{"allow Bash(npm *)"}, list{"npm test &&"}, ask},
		{list{"allow Bash(npm test)"}, list{"git status && npm test"}, allow},
		{list{"allow Bash(watch *)"}, list{"watch ls"}, ask},
		{list{"allow Bash(find *)"}, list{"find . -delete"}, ask},
		{list{"allow Bash(make *)"}, list{"make CC=clang"}, allow},
		{list{"allow Bash(FOO=bar npm *)"}, list{"FOO=bar npm test"}, allow},
		{list{`allow Bash(eval "ls")`}, list{`eval "ls"`}, allow},
		{list{"allow Bash(eval *)"}, list{`eval "ls"`}, ask},
		{list{"allow Bash(tee *)"}, list{"tee ../outside"}, ask},
		{nil, list{"ls *.ts", "wc -l src/*.py", "cd packages/api && ls", "cd app; grep -r pattern . 2>/dev/null"}, allow},
		{nil, list{"ls > out.txt"}, ask},
		{list{"allow Edit(out.txt)"}, list{"ls > out.txt"}, allow},
		{list{"deny Edit(out.txt)"}, list{"ls > out.txt"}, deny},
		{nil, list{"cd sub && git status"}, ask},
		{nil, list{"cd . && git status"}, allow},
		{list{"deny Bash(command:rm *)"}, list{"rm x"}, deny}, // stricter
		{list{"deny Bash(run_in_background:true)"}, list{`{"command": "ls", "run_in_background": true}`}, deny},
		{list{"deny Bash(run_in_background:true)"}, list{`{"command": "ls", "run_in_background": false}`, "ls"}, allow},
		{list{autoAllow}, list{"FOO=bar npm test", "make CC=clang", `eval "ls"`}, ask},
		{list{autoAllow, "ask Bash"}, list{"npm test"}, allow},
		{list{autoAllow, "ask Bash(git push *)"}, list{"git push"}, ask},
		{list{"allow Bash(curl *)"}, list{retry}, ask}, // stricter
		{list{"allow Bash(curl *)", "ask Bash(dangerouslyDisableSandbox:true)"}, list{retry}, ask},
	} {
		s.want(s.judge(Default, tc.rules...), tc.want, "Bash", tc.commands...)
	}
	s.want(s.judge(Plan, autoAllow, "ask Bash"), ask, "Bash", "npm test")
	if notices := s.judge(Default, "allow Bash(command:rm *)").Policy.Notices; len(notices) != 1 || !strings.Contains(notices[0].Text, "write Bash(rm *)") {
		t.Errorf("notices: %v", notices)
	}
}

func TestCriticalRemovals(t *testing.T) {
	s := newSite(t)
	extra := filepath.Join(s.root, "extra")
	s.write("../extra/a", "")
	for _, mode := range []Mode{Default, Bypass} {
		j := s.judge(mode, "allow Bash", autoAllow, `+"additionalDirectories": ["`+extra+`"]`)
		s.want(j, ask, "Bash",
			"rm -rf /", "rm -rf ~", "rm -rf /usr",
			`rm -rf "$DIR"/*`, `rm -rf "$1"/*`, `rm -rf "$TMPDIR/mnt"`,
			`D=$(pwd); rm -rf "$D"`, `rm -rf "$(pwd)"`, "rm -rf ~/$(cmd)", `rm -rf "\\"`,
			"rm -rf logs/*/*", "rm -rf logs/*/", "cd logs && rm -rf a/*",
			"(rm -rf ~)", `echo "$(rm -rf ~)"`, "bash -c 'rm -rf ~'",
			"rm -rf "+extra+"/*",
			"rm -rf /mnt/c", "rm -rf /Volumes/USB/build", "rm /Volumes/USB/build/*",
			// The same in other words.
			`rm -rf "$HOME"`, "rm -rf ${HOME}/", "rm -rf ~/*", "rm -fr /*", "sudo /bin/rm -r -- //", "rm -rf .", "rm -rf ..", "rmdir ../project",
			"rm -rf $PWD", "rm -rf *", "rm -rf {x,/}", "rm -rf ~root", "rm -rf /us?", "cd / && rm -rf usr", "rm -rf ~\n(", `rm -rf "$x/usr/"`, `rm -rf "$x/.."`,
		)
		s.want(j, allow, "Bash",
			`rm -rf "${DIR:?}"/*`, `sh -c 'rm -rf "$1"/*' _ {}`, "rm -rf "+extra,
			"rm -rf build", "rm -rf build/*", "rm *.o", "rm -rf ~/x", `d=$(mktemp -d); rm -rf "$d"`, `d=build; rm -rf "$d"/*`, "rm -rf '~'", "echo rm -rf /",
			`rm -f "$TMPDIR/out.log"`, `rm -rf "$TMPDIR/scratch/"`,
		)
	}
}

func TestPathRules(t *testing.T) {
	s := newSite(t)
	for _, tc := range []struct{ rules, matches, not list }{
		{list{"allow Read(//Users/alice/secrets/**)"}, list{"/Users/alice/secrets/a", "/Users/alice/secrets/a/b"}, list{"/Users/alice/a"}},
		{list{"allow Read(~/Documents/*.pdf)"}, list{"~/Documents/a.pdf"}, list{"~/Documents/x/a.pdf"}},
		{list{"allow Edit(/" + s.root + "/scratch.txt)"}, list{s.root + "/scratch.txt"}, list{"scratch.txt"}},
		{list{"allow Edit(/docs/**)"}, list{"docs/a"}, list{"/docs/a", ".claude/docs/a"}},
		{list{"deny Read(.env)"}, list{".env", "a/b/.env"}, list{"../.env"}},
		{list{"deny Read(**/.env)"}, list{".env", "a/b/.env"}, list{"../.env"}},
		{list{"ask Read(//**/.env)"}, list{".env", "../.env", "/.env"}, list{"env"}},
		{list{"allow Edit(src/**)"}, list{"src/app.ts"}, list{"vendor/pkg/src/lib.js"}},
		{list{"deny Edit(src/**)"}, list{"src/app.ts", "vendor/pkg/src/lib.js"}, nil},
		{list{"ask Edit(src/**)"}, list{"src/app.ts", "vendor/pkg/src/lib.js"}, nil},
		{list{"allow Edit(/src/**)"}, list{"src/app.ts"}, list{"vendor/pkg/src/lib.js"}},
		{list{"deny Edit(/src/**)"}, list{"src/app.ts"}, list{"vendor/pkg/src/lib.js"}},
		{list{"allow Edit(**/src/**)"}, list{"src/app.ts", "vendor/pkg/src/lib.js"}, nil},
		{list{"deny Edit(**/src/**)"}, list{"src/app.ts", "vendor/pkg/src/lib.js"}, nil},
		{list{"allow Edit(src/components/**)"}, list{"src/components/a"}, list{"x/src/components/a"}},
		{list{"deny Edit(src/components/**)"}, list{"src/components/a"}, list{"x/src/components/a"}},
		{list{"allow Edit(./Finance (2024)/**)"}, list{"Finance (2024)/a"}, nil},
		{list{"deny Read(*.env)", "deny Read(!sample.env)"}, list{"a.env", "x/b.env"}, list{"sample.env", "x/sample.env"}},
		{list{"deny Read(!sample.env)", "deny Read(*.env)"}, list{"sample.env"}, nil},
		{list{"deny Read(~/notes/**)", "deny Read(!~/notes/public/**)"}, list{"~/notes/public/a"}, nil},
		{list{"deny Read(secrets/**)", "deny Read(!secrets/public/**)"}, list{"secrets/public/a"}, nil},
		{list{"deny Read(a[b)"}, list{"a[b", "x/a[b"}, list{"ab"}},
		{list{"deny Write(docs/**)"}, list{"docs/a"}, list{"src/a"}}, // stricter
		{list{"deny Glob(docs/**)"}, list{"docs/a"}, list{"src/a"}},  // stricter
		{list{"allow Cd(~/code/*)"}, list{"~/code/app"}, list{"~/code", "~/code/app/src"}},
		{list{"allow Cd(~/code/**)"}, list{"~/code", "~/code/app/src"}, list{"~"}},
		{list{"allow Cd(**/node_modules)"}, list{"a/node_modules"}, list{"node_modules/pkg"}},
	} {
		j := s.judge(Default, tc.rules...)
		verdict, text, _ := strings.Cut(tc.rules[0], " ")
		tool, _, _ := strings.Cut(text, "(")
		byRule := func(path string) bool { return j.Decide(s.call(tool, path)).Rule.Key == "permissions."+verdict }
		for _, path := range tc.matches {
			if !byRule(path) {
				t.Errorf("%q do not match %s", tc.rules, path)
			}
		}
		for _, path := range tc.not {
			if byRule(path) {
				t.Errorf("%q match %s", tc.rules, path)
			}
		}
	}
}

func TestPathRulesByScope(t *testing.T) {
	s := newSite(t)
	s.write("../home/.claude/settings.json", `{"permissions": {"deny": ["Read(/secrets/**)"]}}`)
	s.write("../home/managed/managed-settings.json", `{"permissions": {"deny": ["Read(./.env)"]}}`)
	s.write(".claude/settings.json", `{"permissions": {"deny": ["Read(!.env)", "Edit(/docs/**)"]}}`)
	j := s.judge(AcceptEdits)
	s.want(j, deny, "Read", "~/.claude/secrets/a", ".env", "secrets/a")
	s.want(j, allow, "Read", "sub/secrets/a")
	s.want(j, deny, "Edit", "docs/a")

	// A worktree reads the main checkout's local file, and is its anchor.
	s.write(".claude/settings.local.json", `{"permissions": {"deny": ["Edit(/src/**)"]}}`)
	s.write(".git/HEAD", "ref: refs/heads/main\n")
	s.write(".git/worktrees/w/gitdir", s.root+"/w/.git\n")
	s.write(".git/worktrees/w/commondir", "../..\n")
	s.write("../w/.git", "gitdir: "+s.project+"/.git/worktrees/w\n")
	s.project = s.root + "/w"
	j = s.judge(AcceptEdits)
	s.want(j, deny, "Edit", "src/a")
	s.want(j, allow, "Edit", "lib/a")
}

func TestPathRulesAndLinks(t *testing.T) {
	s := newSite(t)
	s.write("../home/keys/id", "")
	s.write("../private/etc/hosts", "")
	s.write("project/plain", "")
	s.must(os.Symlink(s.home+"/keys/id", s.project+"/project/key"))
	s.must(os.Symlink("private/etc", s.root+"/etc")) // as on macOS
	s.must(os.Symlink("loop", s.project+"/loop"))
	s.must(os.Symlink("project/plain", s.project+"/alias"))
	j := s.judge(AcceptEdits, "allow Read(./project/**)", "deny Read(~/keys/**)", "deny Read(/"+s.root+"/etc/**)")
	s.want(j, deny, "Read", "project/key", s.root+"/private/etc/hosts", "loop")
	s.want(j, allow, "Read", "project/plain", "alias")
	s.want(j, deny, "Edit", "alias")
	s.want(j, allow, "Edit", "project/plain")
	s.want(s.judge(Default, "allow Read(./project/**)"), ask, "Read", "project/key")
}

func TestDomainsAndToolNames(t *testing.T) {
	s := newSite(t)
	for _, tc := range []struct {
		rule         string
		matches, not list
	}{
		{"WebFetch(domain:example.com)", list{"example.com", "example.com.", "EXAMPLE.com", "example.com:8443"}, list{"api.example.com", "example.com@evil.test"}},
		{"WebFetch(domain:*.example.com)", list{"api.example.com", "a.b.example.com"}, list{"example.com"}},
		{"WebFetch(domain:example.*)", list{"example.org"}, list{"example.evil.com"}},
	} {
		j := s.judge(Default, "allow "+tc.rule)
		for _, host := range tc.matches {
			s.want(j, allow, "WebFetch", "https://"+host+"/x")
		}
		for _, host := range tc.not {
			s.want(j, ask, "WebFetch", "https://"+host+"/x")
		}
	}
	for _, tc := range []struct {
		rule, tool, input string
		want              profile.Verdict
	}{
		{"allow mcp__puppeteer", "mcp__puppeteer__puppeteer_navigate", "", allow},
		{"allow mcp__puppeteer__*", "mcp__puppeteer__puppeteer_navigate", "", allow},
		{"allow mcp__github__get_*", "mcp__github__get_issue", "", allow},
		{"allow mcp__github__get_*", "mcp__github__delete_repo", "", ask},
		{"deny *", "Read", "a", deny},
		{"deny *", "Bash", "ls", deny},
		{"deny mcp__*", "mcp__a__b", "", deny},
		{"deny mcp__*", "Bash", "ls", allow},
		{"allow *", "Bash", "make", ask},
		{"allow B*", "Bash", "make", ask},
		{"allow mcp__*", "mcp__a__b", "", ask},
		{"allow mcp__my_server__*", "mcp__my.server__t", "", allow},
		{"allow mcp__reports__v2__*", "mcp__reports__v2__t", "", allow},
		{"deny mcp__reports__v2", "mcp__reports__v2__t", "", deny},
		{"deny mcp__reports", "mcp__reports__v2__t", "", deny},
		{"allow mcp__reports__v2", "mcp__reports__v2__t", "", ask},
		{"allow mcp__reports", "mcp__reports__v2__t", "", ask},
		{"deny Agent(model:opus)", "Agent", `{"model": "opus"}`, deny},
		{"deny Agent(model:opus)", "Agent", `{"model": "claude-opus-4"}`, ask},
		{"deny Agent(model:*)", "Task", `{"model": "haiku"}`, deny},
		{"deny Agent(model:*)", "Agent", `{"prompt": "x"}`, ask},
		{"deny Agent(Explore)", "Agent", "Explore", deny},
		{"deny Write", "Write", "a", deny},
		{"deny Edit", "NotebookEdit", "a", deny},
	} {
		s.want(s.judge(Default, tc.rule), tc.want, tc.tool, tc.input)
	}
	if _, err := permrule.Parse("mcp__*", permrule.Allow); err == nil {
		t.Error("mcp__* is valid in allow")
	}
}

func TestExcludedCommands(t *testing.T) {
	s := newSite(t)
	for _, tc := range []struct {
		entry       string
		leave, stay list
	}{
		{"docker", list{"docker"}, list{"docker ps"}},
		{"docker *", list{"docker", "docker build . 2>&1", "docker ps; docker images", "timeout 5 docker ps"}, list{
			"npm ci && docker build .", "docker build . > build.log", "cd build && docker compose up", "/usr/local/bin/docker",
			"docker ps; ls", "docker ps | cat", "docker $(id)", "docker `id`", "docker <(id)", "(docker ps)", "if docker ps; then docker ps; fi",
			"sudo docker ps", "xargs docker", "eval docker", "docker <<< x", "PATH=. docker", "x=1; docker ps", "$d ps", "docker ${x@P}", "docker $((x))",
			"docker ps\nls", "docker ps \r#; ls", "docker ps &&", "", "docker() { :; }; docker", "[[ -s ~/.ssh/id ]] && docker ps", "nohup docker ps",
		}},
		{"git *", list{"git clone https://example.com/r vendor/lib"}, list{"git clone https://example.com/r ~/tools", "git init ../x", "git -C /x worktree add y"}},
		{"git push *", list{"git push origin main"}, list{"git -C x push"}},
		{"./deploy *", nil, list{"./deploy now"}}, // stricter: a sandboxed command can write it
	} {
		j := s.judge(Default, `"excludedCommands": ["`+tc.entry+`"]`)
		for i, command := range append(tc.leave, tc.stay...) {
			if rules, err := Excluded(j.Policy, j.Env, command); (rules != nil) != (i < len(tc.leave)) {
				t.Errorf("excluding %q, %q: %v, %v", tc.entry, command, rules, err)
			}
		}
	}
}
