package sweep

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/gitdir"
	"sbx/profile"
)

func isGitDir(dir string) bool {
	return exists(dir, "HEAD") && (exists(dir, "objects") || exists(dir, "commondir"))
}

// checkout disarms dir/.git. One that only points elsewhere may stay, unless it
// points where a later command could do as it likes.
func (s *sweeper) checkout(dir string) {
	dotGit := filepath.Join(dir, ".git")
	mode, ok := kind(dotGit)
	target := gitdir.Target(dotGit)
	switch {
	case !ok:
	case mode.IsDir():
		s.gitDir(dotGit)
	case !mode.IsRegular() || target == "" || slices.Contains(s.NewRepos, dir) || !strings.Contains(target, "/.git/") ||
		slices.ContainsFunc(s.Transient, func(place string) bool { return profile.Within(target, place) }):
		s.moveAside(dotGit, unchecked)
	case s.Touched == nil && s.inScratch(target): // with the gate, a new one is in Touched itself
		s.gitDir(target)
	}
}

// entries lists dir. If it is not a directory it is moved aside.
func (s *sweeper) entries(dir string) []fs.DirEntry {
	if mode, ok := kind(dir); !ok || !mode.IsDir() {
		s.moveAside(dir, unchecked)
		return nil
	}
	root, err := open(dir)
	if err != nil {
		s.fail(dir, err)
		return nil
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		s.fail(dir, err)
	}
	return entries
}

func (s *sweeper) gitDir(dir string) {
	s.moveAside(filepath.Join(dir, "config.worktree"), changesGit)
	// A linked worktree's takes its hooks and configuration from the repository that holds it.
	if common := filepath.Join(dir, "commondir"); isOwnFile(common) && filepath.Join(gitdir.Common(dir), "worktrees") == filepath.Dir(dir) {
		return
	}
	s.moveAside(filepath.Join(dir, "commondir"), changesGit)
	hooks := filepath.Join(dir, "hooks")
	for _, e := range s.entries(hooks) {
		if name := e.Name(); !strings.HasSuffix(name, ".sample") && !strings.HasSuffix(name, Suffix) {
			s.moveAside(filepath.Join(hooks, name), "git would run it outside the sandbox")
		}
	}
	s.config(dir)
	s.nested(filepath.Join(dir, "modules"))
	s.nested(filepath.Join(dir, "worktrees"))
}

// nested disarms the git directories under dir, whose names may hold slashes.
func (s *sweeper) nested(dir string) {
	for _, e := range s.entries(dir) {
		switch sub := filepath.Join(dir, e.Name()); {
		case strings.HasSuffix(sub, Suffix):
		case e.IsDir() && exists(sub, "HEAD"):
			s.gitDir(sub)
		default:
			s.nested(sub)
		}
	}
}

// isOwnFile reports whether path is a regular file with no second name, by which it could be changed later.
func isOwnFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1
}

// config replaces a configuration that could run programs with the rest of it.
func (s *sweeper) config(dir string) {
	path := filepath.Join(dir, "config")
	if mode, ok := kind(path); !ok || !mode.IsRegular() {
		s.moveAside(path, unchecked)
		return
	}
	config, err := gitdir.ReadConfig(path)
	checkout := filepath.Dir(dir)
	// A submodule's names its checkout, which must name it in turn.
	isModule := gitdir.Checkout(dir) != "" && gitdir.Target(filepath.Join(gitdir.Checkout(dir), ".git")) == dir
	if isModule {
		checkout = gitdir.Checkout(dir)
	}
	var dropped []string
	kept := config
	for range 2 { // dropping a remote changes what a branch's "remote" means
		judged := kept
		kept = slices.DeleteFunc(slices.Clone(kept), func(e gitdir.Entry) bool {
			if isModule && e.Key() == "core.worktree" || judged.Inert(e, func(remote string) bool { return s.SafeRemote(checkout, remote) }) {
				return false
			}
			dropped = append(dropped, e.Key())
			return true
		})
	}
	why := "it sets " + strings.Join(dropped, ", ")
	switch {
	case err != nil:
		why = err.Error()
	case !isOwnFile(path):
		why = "it has a second name"
	case len(dropped) == 0:
		return
	}
	if !s.moveAside(path, why) {
		return
	}
	root, err := open(dir)
	if err == nil {
		defer root.Close()
		err = root.WriteFile("config", kept.Bytes(), 0o666)
	}
	if err != nil {
		s.notices = append(s.notices, profile.Notice{Text: fmt.Sprintf("could not write the rest of %s back: %v", path, err)})
	}
}
