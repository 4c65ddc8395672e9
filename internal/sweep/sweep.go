// Package sweep disarms what a command left for git to run or an agent to load,
// in the places that could not be closed beforehand. It deletes no file: one
// is renamed so that they no longer read it.
package sweep

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/layer"
	"sbx/internal/rules"
	"sbx/profile"
)

// A Job says where to look once the command has ended.
type Job struct {
	// Paths did not exist at the start, and must not now.
	Paths []string
	// NewRepos are the directories that had no ".git".
	NewRepos []string
	// Touched are the git directories, and the files of git's outside them, that the command may have made or armed.
	Touched []string
	// Modules are the lists of submodules to judge where there is no gate, by path, as they were at the start.
	Modules map[string][]byte
	// Rebases are the git directories to look at likewise, with the [Hazards] that they had.
	Rebases map[string][]git.Hazard
	// Repos are checkouts whose index the command can change, and Known the
	// repositories that they listed at the start.
	Repos, Known []string
	// Tops are the same checkouts behind the gate, where only a ".git" that leads out of its sight is looked for.
	Tops []string
	// Memory is a private directory for what was read from an index, or "".
	Memory string
	// Home is the user's.
	Home string
	// Scratch is writable by default, so a remote there may have the command's hooks.
	Scratch []string
	// Transient are places where nothing stops a later command from arming a repository.
	Transient []string
	// Layers are such places too, for a sweep from inside the sandbox: the workspace's directory for one leads there.
	Layers []layer.Layer
}

// A Held is a git directory, or a file of git's, that is found wherever it has been moved.
type Held struct {
	// Dir is where the directory is now, and Handle a path that leads to it even if it moves again.
	Dir, Handle string
	// Name is the file in it, or "".
	Name string
	Before
}

// Before is what was there until the command changed it, and so may stay.
type Before struct {
	// Modules is the content of a list of submodules.
	Modules []byte
	// Hazards are those of a git directory in which one of [git.StateDirs] was changed.
	Hazards []git.Hazard
	// Armed is that of a repository which the command could write to, as in a dependency folder.
	Armed Armed
}

// BehindGate returns the job for a run in which the gate refuses, or notes, all else.
func BehindGate(policy *profile.Policy) Job {
	layers := layer.DirOf(policy.Places).Path
	job := Job{NewRepos: policy.Files.NoRepo, Home: policy.Places.Home, Scratch: []string{layers}, Transient: []string{policy.Places.Temp, policy.Places.Cache, layers}}
	if !policy.Files.Disabled {
		job.Tops, job.Memory = slices.Concat(policy.Files.Checkouts, job.NewRepos), filepath.Join(policy.Places.State, "gitlinks")
	}
	for _, r := range policy.Files.Rules.All() {
		if r.Effect == rules.GrantWrite && r.Scope == profile.ScopeBuiltin {
			job.Scratch = append(job.Scratch, r.Base)
		}
	}
	for _, r := range policy.Files.WorkingDirs {
		job.Scratch = append(job.Scratch, fspath.RealPath(r.Base))
	}
	return job
}

// For returns the job for a run with no gate.
func For(policy *profile.Policy) Job {
	job := BehindGate(policy)
	for _, p := range policy.Files.Points {
		if p.Kind == fspath.Absent && p.Setup == fsplan.SetupSweep {
			job.Paths = append(job.Paths, p.Path)
		}
	}
	if !policy.Files.Disabled {
		job.Repos, job.Tops = job.Tops, nil
		job.Modules, job.Rebases = map[string][]byte{}, map[string][]git.Hazard{}
		for _, root := range job.Repos {
			if file := filepath.Join(root, Modules); policy.Files.Rules.Access(file) == rules.Writable && !policy.Files.Rules.Lifted(file) {
				job.Modules[file], _ = git.ReadFile(file) // most have none
			}
			if dir := git.Target(filepath.Join(root, ".git")); dir != "" && policy.Files.Rules.Granted(dir) {
				job.Rebases[dir] = Hazards(dir)
			}
			job.linked(root, map[string]bool{}, func(checkout string) { job.Known = append(job.Known, checkout) }, func(error) {}) // Run reports it
		}
	}
	return job
}

// SafeRemote reports whether a remote at a local path, named from checkout, is out of the command's reach.
func (j Job) SafeRemote(checkout, path string) bool {
	if strings.HasPrefix(path, "~") || fspath.Within(filepath.Clean(path), "/proc") {
		return false
	}
	if !filepath.IsAbs(path) {
		path = checkout + "/" + path
	}
	// Inside the sandbox the layers' directory is out of sight, and with it the links that would decide where ".." leads.
	for i := range path {
		if strings.HasPrefix(path[i:], "/..") && slices.ContainsFunc(fspath.Route(path[:i]), j.isTransient) {
			return false
		}
	}
	route := fspath.Route(path)
	// The workspace's own repository has its hooks and configuration protected.
	if target := route[len(route)-1]; slices.Contains(j.Scratch, target) && !slices.Contains(j.Transient, target) {
		route = route[:len(route)-1]
	}
	return !slices.ContainsFunc(route, j.inScratch)
}

func (j Job) isTransient(path string) bool {
	return slices.ContainsFunc(j.Transient, func(dir string) bool { return fspath.Within(path, dir) }) ||
		slices.ContainsFunc(j.Layers, func(l layer.Layer) bool { return l.Covers(path) })
}

func (j Job) inScratch(path string) bool {
	return slices.ContainsFunc(j.Scratch, func(dir string) bool { return fspath.Within(path, dir) })
}

// Unrecorded returns the part of the job that is for this run's end alone. By
// a later run, a difference from how things were at the start could be the user's.
func (j Job) Unrecorded() Job {
	return Job{Modules: j.Modules, Rebases: j.Rebases, Tops: j.Tops, Memory: j.Memory, Scratch: j.Scratch, Transient: j.Transient}
}

// RunHeld sweeps what the gate has noted. open are the places that it does not see.
func (j Job) RunHeld(held []Held, open []string) []profile.Notice {
	s := sweeper{Job: Job{Tops: j.Tops, Scratch: j.Scratch, Transient: slices.Concat(j.Transient, open), Layers: j.Layers}}
	for _, h := range held {
		s.touched(place{h.Dir, h.Handle, h.Handle}.child(h.Name), h.Before)
	}
	return s.notices
}

// Run does the job, and returns what the user should be told.
func (j Job) Run() []profile.Notice {
	s := sweeper{Job: j}
	for _, path := range j.Paths {
		s.moveAside(at(path), changesGit)
	}
	for _, checkout := range j.NewRepos {
		s.dotGit(at(checkout).child(".git"))
	}
	for _, path := range j.Touched {
		s.touched(at(path), Before{})
	}
	for path, before := range j.Modules {
		s.modules(at(path), before)
	}
	for dir, before := range j.Rebases {
		s.unfinished(at(dir), before)
	}
	for _, root := range slices.Concat(j.Repos, j.Tops) {
		s.sweepLinked(root)
	}
	return s.notices
}

type sweeper struct {
	Job
	notices []profile.Notice
}

func (s *sweeper) touched(p place, before Before) {
	switch name := p.name(); {
	case p.via != p.handle && name == Modules && (p.parent().has(".git") || slices.Contains(s.Tops, p.parent().path)):
		s.modules(p, before.Modules)
	case p.via != p.handle && slices.Contains(git.StateDirs, name):
		s.unfinished(p.parent(), before.Hazards)
	}
	if git.Resembles(p.has) {
		s.gitDirBut(p, before)
	} else if p.name() == ".git" {
		s.dotGit(p)
	}
}
