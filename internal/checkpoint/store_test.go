package checkpoint_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	_ "unsafe" // for go:linkname

	"sbx/internal/checkpoint"
	"sbx/internal/fspath"
	"sbx/profile"
)

// managedDir is where [profile.Load] looks for managed settings, in place of the system's directory.
//
//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func init() { managedDir = "$HOME/managed" }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(name, content string) error { return os.WriteFile(name, []byte(content), 0o644) }

// recorded enters a workspace in a throwaway home, and records it as checkpoint 1.
func recorded(t *testing.T) *profile.Policy {
	t.Helper()
	home := fspath.RealPath(t.TempDir())
	must(t, os.MkdirAll(home+"/project/src", 0o755))
	t.Chdir(home + "/project")
	must(t, write("notes", "one"))
	must(t, write("src/main", "two"))
	must(t, os.Symlink("notes", "link"))
	policy, err := profile.Load(profile.Options{Env: []string{"HOME=" + home}})
	must(t, err)
	_, err = checkpoint.Record(policy, "first", nil)
	must(t, err)
	return policy
}

func open(t *testing.T, policy *profile.Policy) *checkpoint.Store {
	t.Helper()
	s, err := checkpoint.Open(policy, nil)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// snapshot returns the mode and the content or target of each path in the workspace.
func snapshot(t *testing.T) map[string]string {
	t.Helper()
	state := map[string]string{}
	must(t, filepath.Walk(".", func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		var target string
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		} else if !info.IsDir() {
			target, err = os.Readlink(path)
		}
		state[path] = fmt.Sprintf("%v %s%s", info.Mode(), content, target)
		return err
	}))
	return state
}

func wantState(t *testing.T, want map[string]string) {
	t.Helper()
	if got := snapshot(t); !maps.Equal(got, want) {
		t.Errorf("the workspace is %q, want %q", got, want)
	}
}

// changes marks each path that differs from a checkpoint as added (+), removed (-) or changed (~).
func changes(t *testing.T, s *checkpoint.Store, id checkpoint.ID) string {
	t.Helper()
	d, err := s.Diff(id, nil)
	must(t, err)
	var all []string
	for c := range d.Changes() {
		mark := "~"
		if c.Old == nil {
			mark = "+"
		} else if c.New == nil {
			mark = "-"
		}
		all = append(all, mark+c.Path)
	}
	return strings.Join(all, " ")
}

func rewind(t *testing.T, s *checkpoint.Store, id checkpoint.ID, paths ...string) checkpoint.ID {
	t.Helper()
	plan, err := s.Plan(id, paths)
	must(t, err)
	undo, err := s.Rewind(plan, checkpoint.Consent{})
	must(t, err)
	return undo
}

func TestDiffRewindAndUndo(t *testing.T) {
	for _, tt := range []struct {
		name string
		edit func() error
		want string
	}{
		{"nothing", func() error { return nil }, ""},
		{"same content", func() error { return write("notes", "one") }, ""},
		{"same size", func() error { return write("notes", "ONE") }, "~notes"},
		{"new file", func() error { return write("src/new", "") }, "+src/new"},
		{"mode", func() error { return os.Chmod("notes", 0o700) }, "~notes"},
		{"rename", func() error { return os.Rename("notes", "todo") }, "-notes +todo"},
		{"removed directory", func() error { return os.RemoveAll("src") }, "-src -src/main"},
		{"link in place of a file", func() error { return os.Rename("link", "src/main") }, "-link ~src/main"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := open(t, recorded(t))
			before := snapshot(t)
			must(t, tt.edit())
			after := snapshot(t)
			if got := changes(t, s, 1); got != tt.want {
				t.Errorf("the changes are %q, want %q", got, tt.want)
			}
			undo := rewind(t, s, 1)
			wantState(t, before)
			if (undo == 0) != (tt.want == "") {
				t.Fatalf("the checkpoint that undoes it is %d", undo)
			}
			rewind(t, s, undo)
			wantState(t, after)
		})
	}
}

func TestRewindOfOnePath(t *testing.T) {
	s := open(t, recorded(t))
	must(t, write("notes", "edited"))
	want := snapshot(t)
	must(t, write("src/main", "edited"))
	if _, err := s.Plan(1, []string{"../src"}); err == nil || !strings.Contains(err.Error(), "not in the workspace") {
		t.Errorf("a path outside gives the error %v", err)
	}
	if _, err := s.Plan(7, []string{"src"}); err == nil || !strings.Contains(err.Error(), "none of that number") {
		t.Errorf("an unknown checkpoint gives the error %v", err)
	}
	rewind(t, s, 1, "src")
	wantState(t, want)
}

func TestRewindKeepsToTheAgreedPlan(t *testing.T) {
	for late, refused := range map[string]bool{"notes": false, "src/main": true} {
		t.Run(late, func(t *testing.T) {
			s := open(t, recorded(t))
			want := snapshot(t)
			must(t, write("notes", "edited"))
			plan, err := s.Plan(1, nil)
			must(t, err)
			must(t, write(late, "edited after the plan"))
			if refused {
				want = snapshot(t)
			}
			_, err = s.Rewind(plan, checkpoint.Consent{Agreed: true})
			if (err != nil) != refused || refused && !strings.Contains(err.Error(), late+" changed while") {
				t.Errorf("the error is %v, want a refusal: %v", err, refused)
			}
			wantState(t, want)
		})
	}
}

func TestReopenedStore(t *testing.T) {
	policy := recorded(t)
	first := snapshot(t)
	must(t, write("notes", "edited"))
	second := snapshot(t)
	s, err := checkpoint.Open(policy, nil)
	must(t, err)
	undo := rewind(t, s, 1)
	s.Close()
	wantState(t, first)
	_, err = checkpoint.Record(policy, "third", nil)
	must(t, err)

	s = open(t, policy)
	list, err := s.List()
	must(t, err)
	var labels []string
	for _, c := range list {
		labels = append(labels, fmt.Sprint(c.ID, " ", c.Label))
	}
	if got, want := strings.Join(labels, ", "), "1 first, 2 before the rewind to 1, 3 third"; got != want {
		t.Errorf("the list is %q, want %q", got, want)
	}
	if damage, err := s.Verify(); err != nil || len(damage) != 0 {
		t.Errorf("the store has the damage %v (%v)", damage, err)
	}
	rewind(t, s, undo)
	wantState(t, second)
}
