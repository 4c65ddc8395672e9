package git

import (
	"os"
	"path/filepath"
)

// Marks are the names by which git knows a git directory, whatever it is called.
var Marks = []string{"HEAD", "objects", "commondir", "worktrees"}

// Resembles reports whether a directory that holds the names which has accepts could be a git directory.
func Resembles(has func(name string) bool) bool {
	if has("HEAD") {
		return has("objects") || has("commondir")
	}
	return has("worktrees") && has("objects") // a linked worktree brings its own HEAD
}

// IsGitDir is [Resembles] for the directory at a path.
func IsGitDir(dir string) bool {
	return Resembles(func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}
