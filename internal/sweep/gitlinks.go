package sweep

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/profile"
)

// A repository that the command makes in a subdirectory is its own affair,
// until an index lists it: then a mere "git status" above runs its configuration.

// linked calls visit for each repository that git would enter from checkout, however deep.
func (j Job) linked(checkout string, seen map[string]bool, visit func(checkout string), fail func(error)) {
	gitDir := git.Target(filepath.Join(checkout, ".git"))
	if gitDir == "" || seen[gitDir] {
		return
	}
	seen[gitDir] = true
	paths, err := j.gitlinks(gitDir)
	if err != nil {
		fail(err)
	}
	for _, path := range paths {
		sub := fspath.RealPath(checkout + "/" + path)
		if at(sub).has(".git") && sub != checkout {
			visit(sub)
			j.linked(sub, seen, visit, fail)
		}
	}
}

// gitlinks remembers its answers, since an index grows with the tree.
func (j Job) gitlinks(gitDir string) ([]string, error) {
	var st unix.Stat_t
	hashSize := git.HashSize(gitDir)
	const small = 32 << 10 // quicker to read than to remember
	if unix.Stat(filepath.Join(gitDir, "index"), &st) != nil || st.Size < small || j.Memory == "" {
		paths, _, err := git.Gitlinks(gitDir, hashSize)
		return paths, err
	}
	sum := sha256.Sum256([]byte(gitDir))
	memory := filepath.Join(j.Memory, hex.EncodeToString(sum[:16]))
	stamp := fmt.Sprint("sbx gitlinks 1 ", st.Ino, st.Size, st.Ctim.Nano(), hashSize)
	data, _ := os.ReadFile(memory) // it is only a cache
	if fields := strings.Split(string(data), "\x00"); fields[len(fields)-1] == stamp {
		return fields[:len(fields)-1], nil
	}
	old := fspath.SurelyBefore(time.Unix(st.Ctim.Unix()), time.Now()) // so that any later change shows
	paths, split, err := git.Gitlinks(gitDir, hashSize)
	if err == nil && !split && old && os.MkdirAll(j.Memory, 0o700) == nil {
		// The stamp comes last, so a file that is cut short is not believed.
		_ = os.WriteFile(memory, []byte(strings.Join(append(slices.Clip(paths), stamp), "\x00")), 0o600)
	}
	return paths, err
}

// sweepLinked visits the repositories that "git status" would enter from root.
func (s *sweeper) sweepLinked(root string) {
	s.linked(root, map[string]bool{}, func(checkout string) {
		dotGit := at(checkout).child(".git")
		switch {
		case !s.inScratch(checkout):
		case s.Repos != nil && !slices.Contains(s.Known, checkout):
			s.dotGit(dotGit)
		case s.isUnchecked(git.Target(dotGit.path)) || s.isTransient(fspath.RealPath(cmp.Or(git.Pointee(dotGit.path), dotGit.path))): // a link on the way there has been pointed elsewhere
			s.moveAside(dotGit, unchecked)
		}
	}, func(err error) {
		s.notices = append(s.notices, profile.Notice{
			Text: "could not check which repositories git would enter: " + err.Error(),
			Hint: "if the command wrote that file, remove it and run `git reset`",
		})
	})
}
