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
	// Touched are the git directories, and ".git" files, that the command may have made or armed.
	Touched []string
	// Repos are checkouts whose index the command can change, and Known the
	// repositories that they listed at the start.
	Repos, Known []string
	// Memory is a private directory for what was read from an index, or "".
	Memory string
	// Scratch is writable by default, so a remote there may have the command's hooks.
	Scratch []string
	// Transient are places where nothing stops a later command from arming a repository.
	Transient []string
}

// BehindGate returns the job for a run in which the gate refuses, or notes, all else.
func BehindGate(policy *profile.Policy) Job {
	job := Job{NewRepos: policy.Files.NoRepo, Transient: []string{policy.Places.Temp, policy.Places.Cache}}
	for _, r := range policy.Files.Rules.All() {
		if r.Effect == profile.GrantWrite && r.Scope == profile.ScopeBuiltin {
			job.Scratch = append(job.Scratch, r.Base)
		}
	}
	for _, r := range policy.Files.WorkingDirs {
		job.Scratch = append(job.Scratch, profile.RealPath(r.Base))
	}
	return job
}

// For returns the job for a run with no gate.
func For(policy *profile.Policy) Job {
	job := BehindGate(policy)
	for _, p := range policy.Files.Points {
		if p.Kind == profile.Absent && p.Setup == profile.SetupSweep {
			job.Paths = append(job.Paths, p.Path)
		}
	}
	if !policy.Files.Disabled {
		job.Repos, job.Memory = append(slices.Clone(policy.Files.Checkouts), job.NewRepos...), filepath.Join(policy.Places.State, "gitlinks")
		for _, root := range job.Repos {
			job.linked(root, map[string]bool{}, func(checkout string) { job.Known = append(job.Known, checkout) }, func(error) {}) // Run reports it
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
	route := profile.Route(path)
	// The workspace's own repository has its hooks and configuration protected.
	if target := route[len(route)-1]; slices.Contains(j.Scratch, target) && !slices.Contains(j.Transient, target) {
		route = route[:len(route)-1]
	}
	return !slices.ContainsFunc(route, j.inScratch)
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
	for _, path := range j.Touched {
		if filepath.Base(path) == ".git" {
			s.checkout(filepath.Dir(path))
		} else if isGitDir(path) {
			s.gitDir(path)
		}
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
	kind(dir) // which opens the way there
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
