package sweep

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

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
	return s.isTransient(gitDir) || common != "" && (s.inScratch(common) || s.isTransient(common)) && !isWorktreeOf(gitDir, common)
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

// Modules is the name of the file that lists a checkout's submodules. Every
// clone and checkout writes it, so it is judged afterwards and not closed.
const Modules = ".gitmodules"

// modules puts before back in place of a list of submodules that could run a program or lead outside.
func (s *sweeper) modules(file place, before []byte) {
	if mode, ok := file.kind(); !ok || !mode.IsRegular() {
		s.moveAside(file, unchecked)
		return
	}
	now, err := git.ReadFile(file.via)
	switch why := git.RiskyModule(before, now); {
	case err != nil:
		s.replace(file, before, "it could not be read")
	case why != "":
		s.replace(file, before, why)
	case file.handle != "" && !file.isSettled():
		s.replace(file, now, unsettled)
	}
}

// Hazards returns what the unfinished rebase or the like in a git directory
// would run, with each file named from that directory, wherever it moves.
func Hazards(gitDir string) []git.Hazard {
	hazards := git.Unfinished(gitDir)
	for i, h := range hazards {
		hazards[i].File = strings.TrimPrefix(h.File, gitDir+"/")
	}
	return hazards
}

// unfinished takes out of a stopped rebase what the user's "git rebase --continue"
// would run, unless it was there before the command.
func (s *sweeper) unfinished(gitDir place, before []git.Hazard) {
	for _, name := range git.StateDirs {
		if dir := gitDir.child(name); gitDir.has(name) {
			for _, e := range s.entries(dir) {
				if file := dir.child(e.Name()); e.Type().IsRegular() && !file.isSettled() && gitDir.handle != "" {
					data, _ := git.ReadFile(file.via) // what cannot be read is not put back
					s.replace(file, data, unsettled)
				}
			}
		}
	}
	done := map[string]bool{}
	for _, h := range Hazards(gitDir.via) {
		if slices.Contains(before, h) || done[h.File] || strings.HasSuffix(h.File, Suffix) {
			continue
		}
		done[h.File] = true
		file := gitDir.child(h.File)
		var rest []byte
		// Git could not go on without its list of steps.
		if todo, err := git.ReadFile(file.via); err == nil && strings.HasSuffix(h.File, "todo") && file.isSettled() && !slices.Contains(todo, 0) {
			rest = git.WithoutCommands(todo, func(why string) bool { return slices.Contains(before, git.Hazard{File: h.File, Why: why}) })
		}
		s.replace(file, rest, h.Why)
	}
}
