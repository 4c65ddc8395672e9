package git

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

// stopped returns a repository in which a git command has stopped at a conflict.
func stopped(t *testing.T, args ...string) string {
	dir := newRepo(t, filepath.Join(t.TempDir(), "repo"))
	commit := func(name, text string) {
		write(t, filepath.Join(dir, name), text)
		git(t, dir, "add", ".")
		git(t, dir, "commit", "-m", "exec "+text)
	}
	git(t, dir, "branch", "topic")
	commit("a", "main")
	commit("c", "main")
	git(t, dir, "switch", "topic")
	commit("a", "topic")
	commit("b", "topic")
	if out, err := gitCommand(dir, args...).CombinedOutput(); err == nil || !strings.Contains(string(out), "CONFLICT") {
		t.Fatalf("git %q did not stop at a conflict:\n%s", args, out)
	}
	return dir
}

func TestUnfinished(t *testing.T) {
	for _, c := range []struct {
		args []string
		// edits are the files' new texts, and what Unfinished should say of each.
		edits [][3]string
	}{
		{[]string{"rebase", "-s", "recursive", "-X", "patience", "main"}, [][3]string{
			{"rebase-merge/git-rebase-todo", "# exec a\n \tx\t./b c\r\n", `run "./b c"`},
			{"rebase-merge/git-rebase-todo", "noop\x00\nexec a", "cannot tell"},
			{"rebase-merge/strategy", "a/../b\n", `run "git-merge-a/../b"`},
		}},
		{[]string{"rebase", "--apply", "--whitespace=fix", "-C1", "main"}, [][3]string{
			{"rebase-apply/apply-opt", " '-p1' '--build-fake-ancestor=../x'\n", "--build-fake"},
		}},
		{[]string{"cherry-pick", "--strategy=ort", "main~", "main"}, [][3]string{
			{"sequencer/opts", "[Options] Strategy = x", `run "git-merge-x"`},
			{"sequencer/opts", "[options", "cannot tell"},
			{"sequencer/todo", "exec a", `run "a"`},
		}},
	} {
		gitDir := filepath.Join(stopped(t, c.args...), ".git")
		if got := Unfinished(gitDir); got != nil {
			t.Errorf("git %q: got %q for git's own state", c.args, got)
		}
		for _, edit := range c.edits {
			file := filepath.Join(gitDir, edit[0])
			write(t, file, edit[1])
			if got := Unfinished(gitDir); len(got) != 1 || got[0].File != file || !strings.Contains(got[0].Why, edit[2]) {
				t.Errorf("%q: got %q", edit, got)
			}
			write(t, file, "")
		}
	}
}

func TestUnfinishedNamesWhatGitRuns(t *testing.T) {
	dir := stopped(t, "rebase", "--exec", "touch ran", "main")
	gitDir := filepath.Join(dir, ".git")
	want := Hazard{filepath.Join(gitDir, "rebase-merge", "git-rebase-todo"), `it would run "touch ran"`}
	if got := Unfinished(gitDir); len(got) != 2 || got[0] != want {
		t.Errorf("got %q, want %q twice", got, want)
	}
	git(t, dir, "rebase", "--skip")
	if _, err := os.Stat(filepath.Join(dir, "ran")); err != nil || Unfinished(gitDir) != nil {
		t.Errorf("after the rebase: %v, %q", err, Unfinished(gitDir))
	}
	for _, link := range []string{"sequencer", "rebase-merge/done"} {
		gitDir := t.TempDir()
		link = filepath.Join(gitDir, link)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(dir, link)); err != nil {
			t.Fatal(err)
		}
		if got := Unfinished(gitDir); len(got) != 1 || got[0].File != link {
			t.Errorf("for the link %s, got %q", link, got)
		}
	}
}
