// Package sweep disarms what a command left for git to run, in the places
// that could not be closed beforehand. It deletes nothing: a file is renamed
// so that git no longer reads it.
package sweep

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/gitdir"
	"sbx/profile"
)

// Suffix ends the name of what was moved aside.
const Suffix = ".sbx-blocked"

// A Job says where to look once the command has ended.
type Job struct {
	// Paths did not exist at the start, and must not now.
	Paths []string
	// NewRepos are the directories that had no ".git".
	NewRepos []string
	// Repos are checkouts whose index the command can change, and Known the
	// repositories that they listed at the start and that it cannot.
	Repos, Known []string
	// Memory is a private directory for what was read from an index, or "".
	Memory string
	// Scratch is writable by default, so a remote there may have the command's hooks.
	Scratch []string
}

// For returns the job for a run under policy.
func For(policy *profile.Policy) Job {
	job := Job{NewRepos: policy.Files.NoRepo, Memory: filepath.Join(policy.Places.State, "gitlinks")}
	if !policy.Files.Disabled {
		job.Repos = append(slices.Clone(policy.Files.Checkouts), job.NewRepos...)
		job.know(policy)
	}
	for _, p := range policy.Files.Points {
		if p.Kind == profile.Absent && p.Setup == profile.SetupSweep {
			job.Paths = append(job.Paths, p.Path)
		}
	}
	for _, r := range policy.Files.Rules.All() {
		if r.Effect == profile.GrantWrite && r.Scope == profile.ScopeBuiltin {
			job.Scratch = append(job.Scratch, r.Base)
		}
	}
	return job
}

// SafeRemote reports whether a remote at a local path, named from checkout, is out of the command's reach.
func (j Job) SafeRemote(checkout, path string) bool {
	if strings.HasPrefix(path, "~") || profile.Within(filepath.Clean(path), "/proc") {
		return false
	}
	if !filepath.IsAbs(path) {
		path = checkout + "/" + path
	}
	return !slices.ContainsFunc(profile.Route(path), j.inScratch)
}

func (j Job) inScratch(path string) bool {
	return slices.ContainsFunc(j.Scratch, func(dir string) bool { return profile.Within(path, dir) })
}

// Run does the job, and returns what the user should be told.
func (j Job) Run() []profile.Notice {
	s := sweeper{Job: j}
	for _, path := range j.Paths {
		s.moveAside(path, "it would change what git runs")
	}
	for _, checkout := range j.NewRepos {
		s.checkout(checkout)
	}
	for _, root := range j.Repos {
		s.sweepLinked(root)
	}
	return s.notices
}

type sweeper struct {
	Job
	notices []profile.Notice
}

func (s *sweeper) fail(path string, err error) {
	s.notices = append(s.notices, profile.Notice{
		Text: fmt.Sprintf("could not move %s aside: %v", path, err),
		Hint: "read it before you run git there",
	})
}

// open returns dir, which must be reached by no link. The command may have
// taken its permissions away to keep this package out.
func open(dir string) (*os.Root, error) {
	if profile.RealPath(dir) != dir {
		return nil, fs.ErrNotExist
	}
	if info, err := os.Lstat(dir); err == nil && info.IsDir() && info.Mode().Perm()&0o700 != 0o700 {
		_ = os.Chmod(dir, info.Mode()|0o700) // if it is not ours, neither was it the command's
	}
	return os.OpenRoot(dir)
}

// kind returns the type of path, which is reached by no link, and whether it exists.
func kind(path string) (fs.FileMode, bool) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) {
		if root, err := open(filepath.Dir(path)); err == nil {
			root.Close()
		}
		info, err = os.Lstat(path)
	}
	if err != nil {
		return 0, false
	}
	return info.Mode().Type(), true
}

func (s *sweeper) moveAside(path, why string) bool {
	if _, ok := kind(path); !ok {
		return false
	}
	// If a parent has become a link, that is what leads git to the file.
	route := profile.Route(filepath.Dir(path))
	if len(route) > 1 {
		path = route[0]
	}
	root, err := open(filepath.Dir(path))
	if err != nil {
		s.fail(path, err)
		return false
	}
	defer root.Close()
	name := filepath.Base(path)
	aside := name + Suffix
	for n := 2; ; n++ {
		if _, err := root.Lstat(aside); err != nil {
			break
		}
		aside = fmt.Sprintf("%s.%d%s", name, n, Suffix)
	}
	if err := root.Rename(name, aside); err != nil {
		if !errors.Is(err, fs.ErrNotExist) { // another run was quicker
			s.fail(path, err)
		}
		return false
	}
	s.notices = append(s.notices, profile.Notice{
		Text: fmt.Sprintf("moved %s aside, to %s: %s", path, aside, why),
		Hint: "read it, and rename it back if you trust it",
	})
	return true
}

func (s *sweeper) checkout(dir string) {
	dotGit := filepath.Join(dir, ".git")
	mode, ok := kind(dotGit)
	switch target := gitdir.Target(dotGit); {
	case !ok:
	case mode.IsDir():
		s.gitDir(dotGit, dir, false)
	case mode.IsRegular() && s.inScratch(target) && gitdir.Checkout(target) == dir && !slices.Contains(s.NewRepos, dir):
		s.gitDir(target, dir, true) // a submodule
	default:
		s.moveAside(dotGit, "it leads git to a directory that was not checked")
	}
}

// entries lists dir. If it is not a directory it is moved aside.
func (s *sweeper) entries(dir string) []fs.DirEntry {
	if mode, ok := kind(dir); !ok || !mode.IsDir() {
		s.moveAside(dir, "it leads git to a directory that was not checked")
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

func (s *sweeper) gitDir(dir, checkout string, isModule bool) {
	for _, name := range []string{"commondir", "config.worktree"} {
		s.moveAside(filepath.Join(dir, name), "it would change what git runs")
	}
	hooks := filepath.Join(dir, "hooks")
	for _, e := range s.entries(hooks) {
		if name := e.Name(); !strings.HasSuffix(name, ".sample") && !strings.HasSuffix(name, Suffix) {
			s.moveAside(filepath.Join(hooks, name), "git would run it outside the sandbox")
		}
	}
	s.config(filepath.Join(dir, "config"), checkout, isModule)
	s.modules(filepath.Join(dir, "modules"), checkout)
}

func (s *sweeper) modules(dir, checkout string) {
	for _, e := range s.entries(dir) {
		module := filepath.Join(dir, e.Name())
		if strings.HasSuffix(module, Suffix) {
			continue
		}
		if _, ok := kind(filepath.Join(module, "HEAD")); ok && e.IsDir() {
			s.gitDir(module, checkout, true)
		} else {
			s.modules(module, checkout)
		}
	}
}

// config replaces a configuration that could run programs with the rest of it.
func (s *sweeper) config(path, checkout string, isModule bool) {
	if mode, ok := kind(path); !ok || !mode.IsRegular() {
		s.moveAside(path, "it leads git to a file that was not checked")
		return
	}
	config, err := gitdir.ReadConfig(path)
	var kept gitdir.Config
	var dropped []string
	for _, e := range config {
		inert := config.Inert(e, func(remote string) bool { return s.SafeRemote(checkout, remote) })
		if inert || isModule && e.Key() == "core.worktree" && profile.Within(gitdir.Checkout(filepath.Dir(path)), checkout) {
			kept = append(kept, e)
		} else {
			dropped = append(dropped, e.Key())
		}
	}
	why := "it sets " + strings.Join(dropped, ", ")
	if err != nil {
		why = err.Error()
	} else if len(dropped) == 0 {
		return
	}
	if !s.moveAside(path, why) {
		return
	}
	root, err := open(filepath.Dir(path))
	if err == nil {
		defer root.Close()
		err = root.WriteFile("config", kept.Bytes(), 0o666)
	}
	if err != nil {
		s.notices = append(s.notices, profile.Notice{Text: fmt.Sprintf("could not write the rest of %s back: %v", path, err)})
	}
}
