package sweep

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
)

// dotGit disarms a ".git". One that only points elsewhere may stay, unless it
// points where a later command could do as it likes.
func (s *sweeper) dotGit(dotGit place) {
	mode, ok := dotGit.kind()
	if !ok {
		return
	} else if mode.IsDir() {
		s.gitDir(dotGit)
		return
	}
	switch target := git.Target(dotGit.via); {
	case !mode.IsRegular() || target == "" || slices.Contains(s.NewRepos, dotGit.parent().path) || !strings.Contains(target, "/.git/") ||
		s.isUnchecked(target):
		s.moveAside(dotGit, unchecked)
	case !dotGit.isSettled():
		s.replace(dotGit, []byte("gitdir: "+target+"\n"), unsettled)
	case s.Repos != nil && s.inScratch(target): // with the gate, a new one has been noted itself
		s.gitDir(at(target))
	}
}

func isWorktreeOf(dir, common string) bool {
	return filepath.Join(common, "worktrees") == filepath.Dir(dir) && git.IsGitDir(common)
}

// isUnchecked reports whether a git directory takes its configuration from where no sweep would look.
func (s *sweeper) isUnchecked(gitDir string) bool {
	if gitDir == "" {
		return false
	}
	common := git.Common(gitDir)
	return slices.ContainsFunc(s.Transient, func(place string) bool { return fspath.Within(gitDir, place) }) ||
		common != "" && s.inScratch(common) && !isWorktreeOf(gitDir, common)
}

// entries lists dir. If it is not a directory it is moved aside.
func (s *sweeper) entries(dir place) []fs.DirEntry {
	if mode, ok := dir.kind(); !ok || !mode.IsDir() {
		s.moveAside(dir, unchecked)
		return nil
	}
	root, err := dir.open()
	if err != nil {
		s.fail(dir.path, err)
		return nil
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		s.fail(dir.path, err)
	}
	return entries
}

func (s *sweeper) gitDir(dir place) {
	s.moveAside(dir.child("config.worktree"), changesGit)
	s.unfinished(dir, nil)
	// A linked worktree's takes its hooks and configuration from the repository that holds it.
	common := dir.child("commondir")
	if common.isSettled() && isWorktreeOf(dir.path, git.Common(dir.via)) {
		return
	}
	s.moveAside(common, changesGit)
	hooks := dir.child("hooks")
	for _, e := range s.entries(hooks) {
		if name := e.Name(); !strings.HasSuffix(name, ".sample") && !strings.HasSuffix(name, Suffix) {
			s.moveAside(hooks.child(name), "git would run it outside the sandbox")
		}
	}
	s.config(dir)
	s.nested(dir.child("modules"))
	s.nested(dir.child("worktrees"))
}

// nested disarms the git directories under dir, whose names may hold slashes.
func (s *sweeper) nested(dir place) {
	for _, e := range s.entries(dir) {
		switch sub := dir.child(e.Name()); {
		case strings.HasSuffix(e.Name(), Suffix):
		case e.IsDir() && sub.has("HEAD"):
			s.gitDir(sub)
		default:
			s.nested(sub)
		}
	}
}

// config replaces a configuration that could run programs with the rest of it.
func (s *sweeper) config(dir place) {
	file := dir.child("config")
	if mode, ok := file.kind(); !ok || !mode.IsRegular() {
		s.moveAside(file, unchecked)
		return
	}
	settled := file.isSettled() // first, or it could be changed between the reading and this
	config, err := git.ReadConfig(file.via)
	checkout := filepath.Dir(dir.path)
	// A submodule's names its checkout, which must name it in turn.
	named := git.Checkout(dir.via)
	isModule := named != "" && git.Target(filepath.Join(named, ".git")) == dir.path
	if isModule {
		checkout = named
	}
	var dropped []string
	kept := config
	for range 2 { // dropping a remote changes what a branch's "remote" means
		judged := kept
		kept = slices.DeleteFunc(slices.Clone(kept), func(e git.Entry) bool {
			if isModule && e.Key() == "core.worktree" || judged.Inert(e, func(remote string) bool { return s.SafeRemote(checkout, remote) }) {
				return false
			}
			dropped = append(dropped, e.Key())
			return true
		})
	}
	switch {
	case err != nil:
		s.replace(file, kept.Bytes(), err.Error())
	case !settled:
		s.replace(file, kept.Bytes(), unsettled)
	case len(dropped) > 0:
		s.replace(file, kept.Bytes(), "it sets "+strings.Join(dropped, ", "))
	}
}
