package git

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestGitlinks(t *testing.T) {
	for _, c := range []struct{ init, then string }{
		{"", ":"},
		{"", "git add -N later"},
		{"", "git update-index --index-version 4"},
		{"", "git update-index --split-index"},
		{"--object-format=sha256", ":"},
	} {
		dir := t.TempDir()
		sh := exec.Command("sh", "-ec", `git init -q `+c.init+`; mkdir deep; touch a deep/before deep/zz later; git add a deep
			git update-index --add --cacheinfo "160000,$(git hash-object a),deep/linked"; `+c.then)
		sh.Dir, sh.Env = dir, []string{"HOME=" + dir, "PATH=/usr/bin:/bin:/usr/local/bin"}
		if out, err := sh.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		gitDir := filepath.Join(dir, ".git")
		if paths, _, err := Gitlinks(gitDir, HashSize(gitDir)); err != nil || !slices.Equal(paths, []string{"deep/linked"}) {
			t.Errorf("%v: got %q, %v", c, paths, err)
		}
	}
}
