package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// git runs git in dir with no configuration but the test's own.
func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	if out, err := gitCommand(dir, args...).CombinedOutput(); err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, out)
	}
}

func gitCommand(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("git", append([]string{"-c", "user.name=A", "-c", "user.email=a@a.test", "-c", "protocol.file.allow=always", "-c", "init.defaultBranch=main"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

func newRepo(t *testing.T, dir string) string {
	t.Helper()
	git(t, filepath.Dir(dir), "init", dir)
	git(t, dir, "commit", "--allow-empty", "-m", "first")
	return dir
}

func TestGitsOwnChangesToModulesPass(t *testing.T) {
	top := t.TempDir()
	lib, app := newRepo(t, filepath.Join(top, "lib.git")), newRepo(t, filepath.Join(top, "app"))
	var before []byte
	for _, args := range [][]string{
		{"submodule", "add", "../lib.git", "deps/lib"},
		{"submodule", "add", "-b", "main", "--name", "other.js", lib, "deps/with space"},
		{"submodule", "add", "file://" + lib, ".github/é"},
		{"submodule", "set-url", "deps/lib", "git@a.test:o/lib.git"},
		{"submodule", "set-branch", "-b", "next", "deps/lib"},
		{"mv", "deps/lib", "lib"},
		{"rm", "-f", "lib"},
	} {
		git(t, app, args...)
		git(t, app, "commit", "-am", "next")
		after, _ := os.ReadFile(filepath.Join(app, ".gitmodules"))
		if why := RiskyModule(before, after); why != "" || string(before) == string(after) {
			t.Errorf("git %q: %q, with\n%s", args, why, after)
		}
		before = after
	}
}

func TestRiskyModule(t *testing.T) {
	const m = "[submodule \"m\"]\n"
	for want, texts := range map[string][]string{
		"": {
			"", "\ufeff[submodule \"m\"]\r\n\tpath = m\r\n", m + "update = rebase\nshallow\nbranch = .\ntag = v1",
			m + "url = https://u@a.test:8/x%20y.git", m + "url = ssh://[::1]/x", m + "url = git@[::1]:x", m + "url = ../../o/my-lib",
			m + "path = a..b/.gitx", m + "path = m\n[submodule \"m2/x\"]\npath = x",
		},
		"could run a program": {
			m + "update = !x", m + "update = none\nUPDATE = \"!\"x", "[submodule.m] update = \\\n!x", "[submodule.m \"n\"] update = !x",
			m + "url = ext::x", m + "url = helper://x", m + "url = ssh://-oX/y", m + "url = ssh://%2doX/y", m + "url = u@-oX:y", m + "url = h:-x",
			m + "url = https://a.test/%0ahost=b", m + "url = https:///x", m + "url = ../../../:x", m + "url = ../../-oX/y", m + "url = ./%0a",
		},
		"option":                 {m + "url = -x", m + "path = -x", m + "branch = --x"},
		"outside the checkout":   {m + "path = /x", m + "path = a/../../x", m + "path = .", m + "path =", m + "path = a/.GIT/hooks", m + "path = .g\u200cit", m + "path = git~1", m + `path = ..\\x`},
		"outside .git/modules":   {`[submodule "../x"] path = x`, `[submodule "/x"] path = x`, `[submodule ""] path = x`, `[submodule "a/.git"] path = x`},
		"in the git directory":   {m + "path = m\n[submodule \"M/hooks\"] path = x"},
		"control character":      {m + "path = \"x\r\"", m + `url = a\nb`, m + "path = a\tb", "[submodule \"\x1b\"] path = x"},
		"not about a submodule":  {"[include] path = x", "[core] fsmonitor = x"},
		"line 2 is not valid":    {m + "<<<<<<< HEAD", m + `path = "x`},
		"line 1 has a NUL byte":  {"[submodule \"m.update\x00\"] x = !x"},
		"it is larger than 4 Mi": {strings.Repeat("\n", maxFile+1)},
	} {
		for _, text := range texts {
			if got := RiskyModule(nil, []byte(text)); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%.80q: got %q, want %q", text, got, want)
			}
		}
	}
	const old = m + "update = none\nupdate = !x\n"
	if why := RiskyModule([]byte(old), []byte(old+"branch = b")); why != "" {
		t.Errorf("an entry that was there may not stay: %s", why)
	}
	for _, text := range []string{m + "update = !x", old + "[submodule \"n\"] update = !x"} {
		if RiskyModule([]byte(old), []byte(text)) == "" {
			t.Errorf("%q passes, though it puts an old command to a new use", text)
		}
	}
}
