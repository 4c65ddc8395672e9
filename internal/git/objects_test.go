package git

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func shellIn(t *testing.T, dir, code string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", code)
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "EMAIL=t@example.com", "GIT_AUTHOR_NAME=t", "GIT_COMMITTER_NAME=t"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", code, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestObjectsReadAsGitStoresThem(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		dir := t.TempDir()
		shellIn(t, dir, "git init -q --object-format="+format+"; mkdir d; for i in 1 2 3 4 5; do seq ${i}0000 > d/f; git add .; git commit -qm $i; done")
		for _, store := range []string{":", "git repack -qadf", "git -c repack.useDeltaBaseOffset=false repack -qadf"} {
			names := strings.Fields(shellIn(t, dir, store+"; git cat-file --batch-all-objects --batch-check='%(objectname)'"))
			o := OpenObjects(filepath.Join(dir, ".git"))
			for _, name := range names {
				if _, _, err := o.Read(name); err != nil {
					t.Errorf("%s after %q: %s: %v", format, store, name, err)
				}
			}
			head, _ := o.Commit(shellIn(t, dir, "git rev-parse HEAD"))
			if item, err := o.At(head, "d/f"); err != nil || item != (Item{ModeFile, shellIn(t, dir, "git rev-parse HEAD:d/f")}) {
				t.Errorf("%s after %q: d/f is %v, %v", format, store, item, err)
			}
			o.Close()
		}
	}
}

func TestAnObjectUnderAnotherNameIsNotRead(t *testing.T) {
	dir := t.TempDir()
	names := strings.Fields(shellIn(t, dir, "git init -q; for s in a b; do echo $s | git hash-object -w --stdin; done"))
	shellIn(t, dir, fmt.Sprintf("cd .git/objects; cp -f %s/%s %s/%s", names[0][:2], names[0][2:], names[1][:2], names[1][2:]))
	o := OpenObjects(filepath.Join(dir, ".git"))
	_, _, own := o.Read(names[0])
	if _, _, other := o.Read(names[1]); own != nil || other == nil {
		t.Errorf("under its own name: %v; under another: %v", own, other)
	}
}
