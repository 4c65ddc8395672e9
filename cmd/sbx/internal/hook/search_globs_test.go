package hook

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/fspath"
)

// The new glob must pick what ripgrep picks with the given one, less the hidden files, wherever ripgrep is started.
func TestAroundAgreesWithRipgrep(t *testing.T) {
	if _, err := exec.LookPath("rg"); err != nil {
		t.Skip("rg is not installed")
	}
	dir := fspath.RealPath(t.TempDir())
	root := dir + "/src"
	for _, name := range []string{"a.json", "b.go", ".env", "x/a.json", "x/key.json", "x/*.json", "x/y/key.json", "x/y/z/c.go", "é [1]/d.json", "é [1]/.env", "keys/a.json", "key?/a.json", "!a/#b.json"} {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, nil, 0o644) != nil {
			t.Fatal("cannot make", path)
		}
	}
	hidden := []string{root + "/.env", root + "/x/key.json", root + "/é [1]/.env", root + "/keys"}
	isHidden := func(file string) bool {
		return slices.ContainsFunc(hidden, func(path string) bool { return fspath.Within(file, path) })
	}
	picks := func(from, glob string) []string {
		cmd := exec.Command("rg", "--no-config", "--no-ignore", "--hidden", "--files", "--glob", glob, root)
		cmd.Dir = from
		out, _ := cmd.CombinedOutput() // it fails if it finds nothing
		return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
	}
	for _, glob := range strings.Fields("* ** *.json *.{go,json} {x,keys}/*.json x/** src/x/**/*.json **/y/** /a.json */[a-k]*.json .env k??.json **.go") {
		want := slices.DeleteFunc(append(picks(root, glob), picks(dir, glob)...), isHidden)
		slices.Sort(want)
		for _, from := range []string{root, dir} {
			made := around(glob, root, dir, hidden)
			if got := slices.Sorted(slices.Values(picks(from, made))); !slices.Equal(got, slices.Compact(slices.Clone(want))) {
				t.Errorf("%s became %s, which from %s picks\n%q, want\n%q", glob, made, from, got, want)
			}
		}
	}
	for _, glob := range []string{"{a,{b,c}}", "a,keys/*", `\*`, "[{]a,b}", "{[a,b]}"} {
		if made := around(glob, root, dir, hidden); made != "" {
			t.Errorf("%s became %s", glob, made)
		}
	}
	if os.Mkdir(root+"/src", 0o755) != nil || around("*", root, dir, hidden) != "" {
		t.Error("a glob for src/src would fit all of src")
	}
}
