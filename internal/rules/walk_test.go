package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/listing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordedWalkMissesNoChange(t *testing.T) {
	top, search := fspath.RealPath(t.TempDir()), Search{Records: t.TempDir()}
	at := func(name string) string { return filepath.Join(top, name) }
	for i := range listing.WorthRecording {
		must(t, os.MkdirAll(at(fmt.Sprintf("%d/deep", i)), 0o755))
	}
	must(t, os.WriteFile(at("1/deep/a.p12"), nil, 0o644))
	time.Sleep(30 * time.Millisecond) // until the clock has moved on from the last change
	glob := anywhere(top, "*.p12")
	search.Walk(glob)
	records, _ := filepath.Glob(search.Records + "/*")
	if len(records) != 1 {
		t.Fatalf("the records are %v", records)
	}
	first, err := os.Stat(records[0])
	must(t, err)
	whole, err := os.ReadFile(records[0])
	must(t, err)
	for i, change := range []func() error{
		func() error { return nil },
		func() error { return os.WriteFile(at("2/deep/b.p12"), nil, 0o644) },
		func() error { return os.Rename(at("1"), at("3/deep/moved")) },
		func() error { return os.Rename(at("2"), at("1")) },
		func() error { return os.Symlink("/elsewhere", at("4/link.p12")) },
		func() error { return os.Remove(at("1/deep/b.p12")) },
	} {
		must(t, change())
		if got, want := search.Walk(glob), Walk(glob); len(want) == 0 || !reflect.DeepEqual(got, want) {
			t.Fatalf("after change %d: got %v, want %v", i, got, want)
		}
	}
	if now, err := os.Stat(records[0]); err != nil || !os.SameFile(first, now) {
		t.Error("the tree was listed again")
	}
	for _, damaged := range [][]byte{whole[:len(whole)/2], append(whole, 0), nil} {
		must(t, os.WriteFile(records[0], damaged, 0o600))
		if got, want := search.Walk(glob), Walk(glob); !reflect.DeepEqual(got, want) {
			t.Fatalf("with a damaged record: got %v, want %v", got, want)
		}
	}
}

// A grant lets one glob go on where the record was made for another alone.
func TestRecordedWalkFollowsItsRules(t *testing.T) {
	top, search := fspath.RealPath(t.TempDir()), Search{Records: t.TempDir()}
	for i := range listing.WorthRecording {
		must(t, os.MkdirAll(fmt.Sprintf("%s/a/secrets/%d", top, i), 0o755))
	}
	must(t, os.WriteFile(top+"/a/secrets/0/secret", nil, 0o644))
	time.Sleep(30 * time.Millisecond)
	globs := []*FileRule{anywhere(top+"/a", "secret*"), anywhere(top, "*.p12")}
	for i, reopens := range []bool{false, true} {
		search.Reopens = func(string) bool { return reopens }
		if got := search.Walk(globs...); len(got) != i+1 {
			t.Errorf("reopened %v: %v", reopens, got)
		}
	}
}

func anywhere(base, name string) *FileRule {
	return &FileRule{PathRule: PathRule{Pattern: Pattern{Base: base, Glob: []string{"**", name}}}, Effect: DenyRead}
}

func TestWalkStopsAtAHiddenDirectory(t *testing.T) {
	top := fspath.RealPath(t.TempDir())
	must(t, os.MkdirAll(top+"/a/b/c", 0o755))
	glob := anywhere(top, "*")
	for reopened, want := range map[string]int{"": 1, top + "/a": 2} {
		if got := (Search{Reopens: func(dir string) bool { return dir == reopened }}).Walk(glob); len(got) != want {
			t.Errorf("with %q open: %v", reopened, got)
		}
	}
}
