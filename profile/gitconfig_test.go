package profile

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/fspath"
)

// A gitCase is a repository, with "$W" for its checkout, and a home beside it.
type gitCase struct {
	// files are texts by name. "config" is the repository's, and "-> x" makes a link.
	files map[string]string
	env   string
	// closed and open are names that spaces separate, in which "+" stands for a space.
	closed, open string
}

func (c gitCase) check(t *testing.T) *Policy {
	t.Helper()
	root := fspath.RealPath(t.TempDir())
	work := root + "/work"
	fill := strings.NewReplacer("$W", work, "$ROOT", root).Replace
	files := map[string]string{".git/HEAD": "", "../home/x": "", "src/main.js": "", "tools/run": "", "tools/other": ""}
	for name, text := range c.files {
		if name == "config" {
			name = ".git/config"
		}
		files[name] = fill(text)
	}
	for name, text := range files {
		path := filepath.Join(work, name)
		err := os.MkdirAll(fspath.Parent(path), 0o755)
		if to, isLink := strings.CutPrefix(text, "-> "); err == nil && isLink {
			err = os.Symlink(to, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text), map[bool]os.FileMode{true: 0o644, false: 0o755}[strings.HasPrefix(name, "src/")])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	env := append(Environ{"HOME=" + root + "/home", "TMPDIR=" + root}, strings.Split(fill(c.env), "\n")...)
	policy, err := Load(Options{Env: env, Dir: work})
	if err != nil {
		t.Fatal(err)
	}
	for want, names := range map[bool]string{false: c.closed, true: c.open} {
		for name := range strings.FieldsSeq(names) {
			if d := policy.CheckWrite(strings.ReplaceAll(name, "+", " ")); d.Allowed() != want {
				t.Errorf("%q %q: writing %s should be %t: %v", c.files, c.env, name, want, d)
			}
		}
	}
	return policy
}

const ordinarySource = "src/main.js tools/other README.md"

func TestWhatGitRunsIsProtected(t *testing.T) {
	for _, config := range []string{
		"[credential \"\"]\nhelper =\n[core]\nhooksPath = tools/run",
		"\ufeff[CORE] HOOKSPATH = \"tools\"/\\\r\nrun ; note\r\n",
		"[core] hooksPath = :(optional)tools/run",
		"[core] hooksPath = %(prefix)/$W/tools/run",
		"[core] hooksPath = ~/../work/tools/run",
		`[hook "lint"] command = ./tools/run --all src/main.js`,
		`[hook.lint] command = CI=1 nice sh -e tools/run`,
		`[hook "a.b"] command = cd tools && ./run`,
		`[hook "a"] command = \"$(git rev-parse --show-toplevel)/tools/run\"`,
		`[hook "a"] command = bash -c 'python3.12 -X dev $PWD/tools/run src/main.js'`,
		`[hook "a"] command = uv run python tools/run`,
		`[hook "a"] command = some-wrapper ./tools/run ./src/main.js`,
		`[hook "a"] command = sh < tools/run`,
		`[core] fsmonitor = tools/run`,
		`[core] sshCommand = ssh -F tools/run`,
		`[core] editor = $HOME/../work/tools/run --wait`,
		`[core] gitProxy = tools/run for a.test`,
		`[filter "f"] clean = sed -f tools/run src/main.js`,
		`[diff "d"] textconv = node --require ./tools/run.js tools/run`,
		`[merge "m"] driver = tools/run %O %A %B`,
		`[credential "https://a.test"] helper = $W/tools/run`,
		`[credential] helper = "!f() { . tools/run; }; f"`,
		`[alias] t = !./tools/run && git add tools/other`,
		`[alias] t = rebase -x ./tools/run`,
		`[alias] t = -c core.pager=tools/run log`,
		`[pager] log = cat | tools/run`,
		`[gpg "ssh"] program = tools/run`,
		`[submodule "s"] update = !tools/run`,
		`[remote "r"] url = ext::tools/run %S`,
		`[init] templateDir = tools/run`,
	} {
		for _, file := range []string{"config", ".git/config.worktree", "../home/.gitconfig"} {
			gitCase{files: map[string]string{file: config}, closed: "tools/run", open: ordinarySource}.check(t)
		}
	}
}

func TestWhatGitOnlyReadsStaysWritable(t *testing.T) {
	gitCase{files: map[string]string{"config": `[alias]
		a = !prettier --write src/main.js && cat README.md > tools/other
		b = !node -e 'x' src/main.js; perl -pe 's/a/b/' README.md
		c = !go run ./src
		d = log origin/main -- tools/run
		[credential] helper = tools/run
		[core] hooksPath = /dev/null
		[commit] template = README.md`}, open: ordinarySource + " tools/run x origin/main"}.check(t)
}

func TestWhereGitFindsWhatItRuns(t *testing.T) {
	type files = map[string]string
	const hooks = "[core] hooksPath = h"
	for _, c := range []gitCase{
		{files: files{"config": hooks}, closed: "h/pre-commit .git/h/pre-receive"},
		{files: files{"config": "[core] hooksPath = .husky/_"}, closed: ".husky/pre-commit .husky/_/h"},
		{files: files{"config": "[core] hooksPath = ."}, closed: "pre-commit .git/update", open: ".git/index"},
		{files: files{"config": "[core] hooksPath = a\tb"}, closed: "a+b/pre-commit"},
		{files: files{"config": "[core] hooksPath = l/../h", "l": "-> src/deep", "src/deep/x": ""}, closed: "src/h/x", open: "h/x"},
		{files: files{"config": "[core] askPass = tools/a b"}, closed: "tools/a+b", open: "tools/a"},
		{files: files{"config": "[core] pager = python -m tools.page"}, closed: "tools/page.py"},
		{files: files{"config": "[includeIf \"onbranch:x\"] path = ../a/one", "a/one": "[include] path = two\npath = one", "a/two": hooks}, closed: "a/one a/two h/x"},
		{files: files{"../home/.config/git/config": "[include] path = ~/more", "../home/more": hooks, "sub/.git/HEAD": ""}, closed: "h/x sub/h/x"},
		{files: files{"config": "[core] pager = page", "../bin/page": "-> $W/tools/run"}, env: "PATH=$ROOT/bin", closed: "tools/run"},
		{files: files{"config": "[core] hooksPath = %(prefix)/../work/h", "../usr/bin/git": ""}, env: "PATH=$ROOT/usr/bin", closed: "h/x"},
		{files: files{"../usr/etc/gitconfig": hooks, "../usr/bin/git": ""}, env: "PATH=$ROOT/usr/bin", closed: "h/x"},
		{files: files{"config": "[core] hooksPath = ~sbx-nobody/../work/h"}, env: "USER=sbx-nobody", closed: "h/x"},
		{files: files{"config": `[remote "r"] url = vendor/r.git`, "vendor/r.git/HEAD": "", "vendor/r.git/objects/x": "", "vendor/r.git/config": `[remote "r"] url = .`},
			closed: "vendor/r.git/hooks/update", open: "vendor/r.git/objects/x"},
		{files: files{
			"vendor/w/.git": "gitdir: $W/.git/worktrees/w", ".git/worktrees/w/gitdir": "$W/vendor/w/.git",
			".git/worktrees/w/commondir": "../..", ".git/worktrees/w/config.worktree": hooks,
		}, closed: "vendor/w/h/x", open: "h/x"},
		{env: "GIT_CONFIG_COUNT=2\nGIT_CONFIG_KEY_0=a.b\nGIT_CONFIG_KEY_1=Core.hooksPath\nGIT_CONFIG_VALUE_1=h", closed: "h/x"},
		{env: "GIT_CONFIG_PARAMETERS='a.b=c' 'core.hooksPath'='h'", closed: "h/x"},
		{env: "GIT_SSH_COMMAND=tools/run -v\nGIT_CONFIG_GLOBAL=$W/absent\nGIT_CONFIG_SYSTEM=/dev/null", closed: "tools/run absent"},
	} {
		c.open += " " + ordinarySource
		c.check(t)
	}
	root, err := user.Lookup("root")
	if err != nil {
		t.Fatal(err)
	}
	up := strings.Repeat("/..", strings.Count(root.HomeDir, "/"))
	gitCase{files: files{"config": "[core] hooksPath = ~root" + up + "$W/h"}, closed: "h/x", open: ordinarySource}.check(t)
}

func TestConfigurationThatCannotBeReadClosesItsCheckout(t *testing.T) {
	type files = map[string]string
	for cause, c := range map[string]gitCase{
		".git/config: line 2 is not valid": {files: files{"config": "[core]\n<<<<\nhooksPath = h"}, closed: "h/x"},
		".gitconfig: line 1 has a NUL":     {files: files{"../home/.gitconfig": "[core \"hookspath\x00\"] x = h"}, closed: "h/x"},
		"at most 4 MiB":                    {files: files{"config": "[include] path = big", ".git/big": strings.Repeat("\n", 5<<20)}, closed: "h/x"},
		"unknown user sbx-nobody":          {files: files{"config": "[core] hooksPath = ~sbx-nobody/h"}, closed: "h/x"},
		"sub/.git/config: line 1":          {files: files{"sub/.git/config": "["}, closed: "sub/x", open: ordinarySource},
	} {
		if notices := c.check(t).Notices; len(notices) != 1 || !strings.Contains(notices[0].Text, cause) {
			t.Errorf("got %q, want one notice of %q", notices, cause)
		}
	}
}

func TestSearchingLaterChangesNoAnswer(t *testing.T) {
	full := gitCase{
		files: map[string]string{
			"a/b/.git/HEAD": "", "a/b/.git/config": "[core]\nhooksPath = ../../tools", "dotfiles/.bashrc": "", "c/.envrc": "-> ../src/main.js",
		},
		closed: "tools/run dotfiles/.bashrc src/main.js a/b/.git/hooks/x", open: "dotfiles/x new",
	}.check(t)
	later, err := Load(Options{Env: full.env, Dir: full.Places.Dir, ForCalls: true, SearchLater: true})
	if err != nil || !later.Files.Rules.Write(full.Places.Dir+"/tools/run").Allowed() {
		t.Fatalf("the search has not been left out: %v", err)
	}
	for name := range strings.FieldsSeq("tools/run dotfiles/.bashrc src/main.js a/b/.git/hooks/x c/.envrc dotfiles/x new ~/x $TMPDIR") {
		name = strings.Replace(name, "$TMPDIR", full.Places.Temp+"/.envrc", 1)
		if got, want := later.CheckWrite(name), full.CheckWrite(name); got != want {
			t.Errorf("%s: %v, want %v", name, got, want)
		} else if got, want := later.AfterYes().CheckWrite(name), full.AfterYes().CheckWrite(name); got != want {
			t.Errorf("%s after a yes: %v, want %v", name, got, want)
		}
	}
}
