package fspath

import (
	"os"
	"slices"
	"testing"
)

func TestAResolverThatHasLearnedADirectoryAnswersAlike(t *testing.T) {
	dir := RealPath(t.TempDir())
	if os.MkdirAll(dir+"/sub/deep", 0o755) != nil || os.Symlink("sub/deep", dir+"/link") != nil {
		t.Fatal("cannot make the files")
	}
	entries, err := List(dir)
	if err != nil {
		t.Fatal(err)
	}
	taught := Resolver{}
	taught.Learn(dir, entries)
	for name, want := range map[string]string{
		"/sub/deep": "/sub/deep", "/su": "/su", "/absent/x": "/absent/x", "/link/../deep": "/sub/deep", "//sub/./deeper": "/sub/deeper", "/": "",
	} {
		target, links := taught.Resolve(dir + name)
		_, wantLinks := Resolver{}.Resolve(dir + name)
		if target != dir+want || !slices.Equal(links, wantLinks) || taught.Kind(target) != (Resolver{}).Kind(target) {
			t.Errorf("%s leads to %s, of kind %d, through %q", name, target, taught.Kind(target), links)
		}
	}
}
