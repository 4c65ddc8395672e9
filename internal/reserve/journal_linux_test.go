package reserve

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/fspath"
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

func TestJournalVersions(t *testing.T) {
	root := fspath.RealPath(t.TempDir())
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
