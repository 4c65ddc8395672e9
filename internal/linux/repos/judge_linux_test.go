package repos

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/linux/gate"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/internal/sweep"
)

// A workspace plays the gate's part, on real directories.
type workspace struct {
	*testing.T
	*Judge
	top string
}

func newWorkspace(t *testing.T) workspace {
	top := fspath.RealPath(t.TempDir())
	grant := &rules.FileRule{PathRule: rules.Literal(rules.Rule{}, top), Effect: rules.GrantWrite, Guard: rules.GuardProjects}
	return workspace{t, &Judge{
		Rules: rules.NewRuleSet(grant), Watch: true, Touching: func(string) {},
		Mark: func(nofollow.FileID) bool { return false }, SafeRemote: func(string, string) bool { return false },
	}, top}
}

func (w workspace) entry(name string) gate.Entry {
	path := filepath.Join(w.top, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		w.Fatal(err)
	}
	dir, _ := openDir(w.T, filepath.Dir(path))
	e, _ := gate.NewEntry(dir, path)
	return e
}

func (w workspace) mkdir(name string) {
	e := w.entry(name)
	w.Change(e, func() bool { return os.Mkdir(e.Path(), 0o755) == nil })
}

func TestOnlyTheCommandsOwnRepositoryIsOpen(t *testing.T) {
	w := newWorkspace(t)
	users := w.entry("users/.git/hooks/pre-commit")
	w.mkdir("users/.git") // which fails
	w.mkdir("own/.git")
	w.mkdir("bare/HEAD")
	w.mkdir("bare/objects")
	if !w.Closes(users, fspath.File) || !w.Pins(w.entry("users/.git")) {
		t.Error("the user's repository is open")
	}
	// It is known by its inode, wherever it goes.
	if err := os.Rename(w.top+"/own", w.top+"/moved"); err != nil || w.Closes(w.entry("moved/.git/hooks/pre-commit"), fspath.File) {
		t.Errorf("the command's own is closed: %v", err)
	}
	var held []string
	w.Settle(func(uint64, time.Time) bool { return true }, func(all []sweep.Held) {
		for _, h := range all {
			held = append(held, strings.TrimPrefix(h.Dir, w.top))
		}
	})
	if !w.Closes(w.entry("moved/.git/hooks/pre-commit"), fspath.File) {
		t.Error("a repository is still open once it has been swept")
	}
	if got := strings.Join(held, " "); got != "/bare /moved/.git" {
		t.Errorf("to be swept: %s", got)
	}
}

func TestReviewPassesOnlyInertChanges(t *testing.T) {
	w := newWorkspace(t)
	config := w.entry(".git/config")
	if err := os.WriteFile(config.Path(), nil, 0o644); err != nil || !w.Drafts(w.entry(".git/config.lock")) || w.Drafts(w.entry("src/config.lock")) {
		t.Fatalf("the wrong locks are drafts: %v", err)
	}
	for draft, passes := range map[string]bool{"[user]\nname = x\n": true, "[core]\npager = x\n": false, "[broken": false} {
		if _, _, why := w.Review(1, config, []byte(draft)); (why == "") != passes {
			t.Errorf("%q: %q", draft, why)
		}
	}
}

func TestNotesFollowAnExchange(t *testing.T) {
	w := newWorkspace(t)
	w.mkdir("a/.git")
	var told string
	w.Touching = func(path string) { told = path }
	if w.Moved(w.top+"/b", w.top+"/a", true); told != w.top+"/b/.git" {
		t.Errorf("a later run would be told of %q", told)
	}
}
