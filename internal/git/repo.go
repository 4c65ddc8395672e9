// Package git reads a repository's layout and configuration without running
// git, which would run whatever that configuration names.
package git

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
)

// A Repo is a checkout and the directories that hold its history.
type Repo struct {
	// Root is the checkout: the directory that holds ".git".
	Root string
	// GitDir is where ".git" leads. It is "" if that directory does not point
	// back at Root: anyone who can write to Root can make ".git" lead anywhere.
	GitDir string
	// CommonDir is GitDir, or the main checkout's in a linked worktree.
	CommonDir string
	// MainRoot is Root, or the main checkout in a linked worktree.
	MainRoot string
}

// Find returns the repository that dir, an absolute path with no links, is in.
func Find(dir string) (Repo, bool) {
	for {
		if _, err := inputs.Lstat(filepath.Join(dir, ".git")); err == nil {
			return open(dir), true
		}
		if dir == filepath.Dir(dir) {
			return Repo{}, false
		}
		dir = filepath.Dir(dir)
	}
}

func open(root string) Repo {
	repo := Repo{Root: root, MainRoot: root}
	dotGit := filepath.Join(root, ".git")
	dir := Target(dotGit)
	switch {
	case dir == "":
	case dir == dotGit:
		repo.GitDir, repo.CommonDir = dir, dir
	case follow(dir, readLine(filepath.Join(dir, "gitdir"))) == dotGit:
		// The back pointer vouches only for the directory that it lies in.
		if common := Common(dir); filepath.Dir(dir) == filepath.Join(common, "worktrees") {
			repo.GitDir, repo.CommonDir = dir, common
			if filepath.Base(common) == ".git" {
				repo.MainRoot = filepath.Dir(common)
			}
		}
	case Checkout(dir) == root:
		repo.GitDir, repo.CommonDir = dir, dir
	}
	return repo
}

// Target returns the directory that a ".git" entry is or names, or "".
func Target(dotGit string) string { return follow(".", Pointee(dotGit)) }

// Pointee is [Target] with no links followed, and so also gives a directory that has yet to be made.
func Pointee(dotGit string) string {
	if info, err := inputs.Stat(dotGit); err == nil && info.IsDir() {
		return dotGit
	}
	path, ok := strings.CutPrefix(readLine(dotGit), "gitdir: ")
	if !ok || path == "" {
		return ""
	} else if filepath.IsAbs(path) {
		return path
	}
	return filepath.Dir(dotGit) + "/" + path
}

// Common returns the directory that a linked worktree's git directory shares, or "".
func Common(gitDir string) string {
	return follow(gitDir, readLine(filepath.Join(gitDir, "commondir")))
}

// Checkout returns the work tree that a submodule's git directory names, or "".
func Checkout(gitDir string) string {
	config, _ := ReadConfig(filepath.Join(gitDir, "config")) // an unreadable one names none
	return follow(gitDir, config.Get("core.worktree"))
}

// LinkedCheckout returns the work tree that a linked worktree's git directory names, or "".
func LinkedCheckout(gitDir string) string {
	if dotGit := follow(gitDir, readLine(filepath.Join(gitDir, "gitdir"))); dotGit != "" {
		return filepath.Dir(dotGit)
	}
	return ""
}

// follow returns the real path that path names from dir, or "".
func follow(dir, path string) string {
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	path, _ = inputs.EvalSymlinks(path) // "" on failure
	return path
}

func readLine(path string) string {
	data, _ := ReadFile(path) // an unreadable pointer points nowhere
	return strings.TrimRight(string(data), "\r\n")
}

// maxFile bounds what a command can make sbx read.
const maxFile = 4 << 20

// atOnce is how to open a file so as not to wait on a FIFO that was put in its place.
const atOnce = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

func openAtOnce(path string) (*os.File, error) { return fspath.Open(path, atOnce) }

// ReadFile reads one of git's small files. It does without an [os.File], as every command has dozens read.
func ReadFile(path string) ([]byte, error) {
	fd, err := fspath.OpenRaw(path, atOnce)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(fd)
	var st syscall.Stat_t
	if err := syscall.Fstat(fd, &st); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if st.Mode&syscall.S_IFMT != syscall.S_IFREG || st.Size > maxFile {
		return nil, fmt.Errorf("%s is not a regular file of at most 4 MiB", path)
	}
	data := make([]byte, 0, st.Size+1)
	for len(data) < maxFile {
		data = slices.Grow(data, 1) // the file may be growing
		switch n, err := syscall.Read(fd, data[len(data):min(cap(data), maxFile)]); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return data, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return data, nil
		default:
			data = data[:len(data)+n]
		}
	}
	return data, nil
}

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
		_, err := inputs.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// HookNames returns the files that git looks for in a directory of hooks.
func HookNames() []string {
	return strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
		post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
		reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change
		p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit`)
}
