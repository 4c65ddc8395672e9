package reserve

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/sweep"
	"sbx/profile"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestAKilledRunOfVersion1IsSwept(t *testing.T) {
	root := profile.RealPath(t.TempDir())
	create := func(files map[string]string) {
		for name, content := range files {
			write(t, root+"/"+name, content)
		}
	}
	const armed = "[core]\n\tpager = x\n"
	users := map[string]string{
		"own/.git/HEAD": "", "own/.git/objects/x": "", "own/.git/config": armed, "own/.git/hooks/pre-push": "", "own/config/x": "",
		"linked/.git": "gitdir: " + root + "/store\n", "linked/hooks/x": "", "store/HEAD": "",
	}
	create(users)
	time.Sleep(30 * time.Millisecond) // files' times move in ticks
	write(t, root+"/runs/1", strings.ReplaceAll(
		"sbx run 1\nw@\x00t@/tmp\x00n@/own\x00n@/linked\x00n@/a/r\x00n@/b\x00n@/new\x00n@/new/.git\x00n@/bare\x00", "@", root))
	create(map[string]string{
		"a/r/.git": "gitdir: " + root + "/tmp/g\n", "tmp/g/HEAD": "", "tmp/g/config": armed,
		"b/.git": "gitdir: " + root + "/store\n", "b/config/x": "",
		"new/.git/config": armed,
		"bare/HEAD":       "", "bare/objects/x": "", "bare/config": armed,
	})

	j, err := newJournal(root + "/runs")
	if err != nil {
		t.Fatal(err)
	}
	notices := (&Lease{dir: root + "/runs", journal: j}).End()
	swept := []string{"a/r/.git", "b/.git", "new/.git/config", "bare/config"}
	for _, name := range swept {
		if _, err := os.Lstat(root + "/" + name + sweep.Suffix); err != nil {
			t.Errorf("%s was not moved aside", name)
		}
	}
	for name, content := range users {
		if got, err := os.ReadFile(root + "/" + name); err != nil || string(got) != content {
			t.Errorf("the user's %s holds %q, %v", name, got, err)
		}
	}
	if len(notices) != len(swept) {
		t.Errorf("notices: %v", notices)
	}
}

func TestJournalVersions(t *testing.T) {
	root := profile.RealPath(t.TempDir())
	j, err := newJournal(root + "/runs")
	if err != nil {
		t.Fatal(err)
	}
	if err := j.add(record{recordTouched, root + "/r"}); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(j.file.Name()); string(got) != "sbx run 2\nn"+root+"/r\x00" {
		t.Errorf("the journal holds %q", got)
	}
	write(t, root+"/runs/later", "sbx run 3\nn"+root+"/r/.git\x00")
	write(t, root+"/r/.git", "gitdir: /nowhere\n")
	if notices := (&Lease{dir: root + "/runs", journal: j}).End(); notices != nil {
		t.Errorf("notices: %v", notices)
	}
	if left, _ := os.ReadDir(root + "/runs"); len(left) != 1 || left[0].Name() != "later" {
		t.Errorf("journals left: %v", left)
	}
}
