package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/fspath"
	"sbx/profile"
)

// workspace returns the policy of a new workspace in a throwaway home, and a way to write its files.
func workspace(t *testing.T, settings string) (policy *profile.Policy, write func(name, content string)) {
	t.Helper()
	home := fspath.RealPath(t.TempDir())
	dir := filepath.Join(home, "project")
	write = func(name, content string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	write("src/small", "old")
	write("../.config/sbx/settings.json", `{"sandbox": {"checkpoints": {`+settings+`}}}`)
	policy, err := profile.Load(profile.Options{Env: []string{"HOME=" + home}, Dir: dir})
	must(t, err)
	return policy, write
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rewindAndCheck goes back to the first checkpoint, and checks the files that it leaves.
func rewindAndCheck(t *testing.T, policy *profile.Policy, want map[string]string) {
	t.Helper()
	s, err := Open(policy, nil)
	must(t, err)
	defer s.Close()
	plan, err := s.Plan(1, nil)
	must(t, err)
	_, err = s.Rewind(plan, Consent{})
	must(t, err)
	for name, content := range want {
		if got, err := os.ReadFile(filepath.Join(policy.Places.Workspace, name)); string(got) != content {
			t.Errorf("%s holds %.20q (%v), want %q", name, got, err, content)
		}
	}
}

func TestPromptOverTheSizeLimit(t *testing.T) {
	policy, write := workspace(t, `"maxSizeMB": 1`)
	write("video", strings.Repeat("v", 2<<20))
	write(".git/HEAD", "old")
	write(".git/objects/pack/large.pack", strings.Repeat("p", 2<<20))
	if note := AtPrompt(policy, "go"); !strings.Contains(note, "checkpoint 1 does not cover .git, video,") {
		t.Fatalf("the note is %q", note)
	}
	for _, name := range []string{"src/small", "video", ".git/HEAD", ".git/objects/pack/large.pack"} {
		write(name, "new")
	}
	if note := AtPrompt(policy, "go on"); note != "" {
		t.Errorf("a whole checkpoint has the note %q", note)
	}
	// Half a repository would be worse than none.
	rewindAndCheck(t, policy, map[string]string{"src/small": "old", "video": "new", ".git/HEAD": "new"})
}

func TestPromptOutOfTime(t *testing.T) {
	policy, write := workspace(t, `"maxSizeMB": 10000000`)
	// Each name is read, which no machine does in time. They come before the sources.
	write("data/0", strings.Repeat("x", 32<<20))
	data := filepath.Join(policy.Places.Workspace, "data")
	for i := 1; i < 4000; i++ {
		must(t, os.Link(data+"/0", fmt.Sprint(data, "/", i)))
	}
	s, err := Open(policy, nil)
	must(t, err)
	defer s.Close()
	c, err := s.record("go", budget{allowed: time.Second, deadline: time.Now().Add(time.Second)})
	must(t, err)
	if !strings.HasPrefix(c.NotCovered, "data/") {
		t.Fatalf("the checkpoint lacks %q", c.NotCovered)
	}
	must(t, os.RemoveAll(data))
	write("data/999", "new")
	write("src/small", "new")
	plan, err := s.Plan(1, []string{"src", "data/999"})
	must(t, err)
	var paths []string
	for c := range plan.Changes() {
		paths = append(paths, c.Path)
	}
	if fmt.Sprint(paths) != "[src/small]" {
		t.Errorf("a rewind would change %q", paths)
	}
}

func TestPromptBehindAnotherCheckpoint(t *testing.T) {
	policy, _ := workspace(t, "")
	s, err := Open(policy, nil)
	must(t, err)
	defer s.Close()
	done, err := s.takeTurn()
	must(t, err)
	if note := atPrompt(policy, "go", 10*time.Millisecond); !strings.Contains(note, "this prompt has no checkpoint") {
		t.Errorf("the note is %q", note)
	}
	done()
	// The attempt gets its turn now, when the agent may be at work. Pruning waits for it to end.
	if pruned, err := s.Prune(KeepAll); err != nil || pruned.Kept != 0 {
		t.Errorf("a late checkpoint was recorded: %+v, %v", pruned, err)
	}
}
