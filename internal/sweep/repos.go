package sweep

import (
	"cmp"
	"io/fs"
	"os"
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
	case !mode.IsRegular() || target == "" || s.isUnchecked(target),
		!s.isBareLayout(dotGit, target) && (slices.Contains(s.NewRepos, dotGit.parent().path) || !strings.Contains(target, "/.git/")):
		s.moveAside(dotGit, unchecked)
	case !dotGit.isSettled():
		s.replace(dotGit, []byte("gitdir: "+target+"\n"), unsettled)
	case s.Repos != nil && s.inScratch(target): // with the gate, a new one has been noted itself
		s.gitDir(at(target))
	}
}

// isBareLayout reports whether a ".git" leads straight to the ".bare" at the top of a working directory, or to one of
// its worktrees' directories. The gate guards those as it does a ".git", and later runs hold them in place.
func (s *sweeper) isBareLayout(dotGit place, target string) bool {
	text, _ := git.ReadFile(dotGit.via) // what cannot be read names nothing
	named := fspath.Absolute(dotGit.parent().path, strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:")))
	bare := cmp.Or(git.Common(target), target)
	return s.Repos == nil && named == target && !strings.Contains(string(text), "..") && filepath.Base(bare) == ".bare" &&
		slices.Contains(slices.Concat(s.Tops, s.NewRepos), filepath.Dir(bare))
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

// Armed has the content of a git directory's hooks and configuration, by their paths from it.
type Armed map[string]string

// ArmedIn reads those of the files that can be changed only by their names.
func ArmedIn(gitDir string) Armed {
	armed, names := Armed{}, []string{"config", "config.worktree"}
	hooks, _ := os.ReadDir(gitDir + "/hooks") // it may have none
	for _, e := range hooks {
		if !strings.HasSuffix(e.Name(), ".sample") {
			names = append(names, "hooks/"+e.Name())
		}
	}
	for _, name := range names {
		if state := stateOf(at(gitDir + "/" + name)); state != "" {
			armed[name] = state
		}
	}
	return armed
}

// stateOf returns a settled file's content, after a byte that says whether it can be run, or "".
func stateOf(file place) string {
	info, statErr := file.stat()
	if statErr != nil || !file.isSettled() {
		return ""
	}
	data, err := git.ReadFile(file.via)
	if err != nil {
		return ""
	}
	return string(rune('0'+info.Mode()>>6&1)) + string(data)
}

func (a Armed) has(dir place, name string) bool {
	return a[name] != "" && a[name] == stateOf(dir.child(name))
}

func (s *sweeper) gitDir(dir place) { s.gitDirBut(dir, Before{}) }

// gitDirBut leaves alone what was there before the command.
func (s *sweeper) gitDirBut(dir place, before Before) {
	if own := dir.child("config.worktree"); !before.Armed.has(dir, own.name()) && !isOnlySparse(own) {
		s.moveAside(own, changesGit)
	}
	s.unfinished(dir, before.Hazards)
	// A linked worktree's takes its hooks and configuration from the repository that holds it.
	common := dir.child("commondir")
	if common.isSettled() && isWorktreeOf(dir.path, git.Common(dir.via)) {
		return
	}
	s.moveAside(common, changesGit)
	hooks := dir.child("hooks")
	for _, e := range s.entries(hooks) {
		if name := e.Name(); !strings.HasSuffix(name, ".sample") && !strings.HasSuffix(name, Suffix) && !before.Armed.has(dir, "hooks/"+name) {
			s.moveAside(hooks.child(name), "git would run it outside the sandbox")
		}
	}
	s.config(dir, before.Armed["config"])
	s.nested(dir.child("modules"))
	s.nested(dir.child("worktrees"))
}

func isOnlySparse(file place) bool {
	if !file.isSettled() {
		return false
	}
	config, err := git.ReadConfig(file.via)
	return err == nil && config.OnlySparse()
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

// config replaces a configuration that could run programs with the rest of it. before is from [Armed].
func (s *sweeper) config(dir place, before string) {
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
	if before != "" && settled && err == nil {
		old, oldErr := git.ParseConfig([]byte(before[1:]))
		if oldErr == nil && git.RiskyChange(old, config, func(remote string) bool { return s.SafeRemote(checkout, remote) }) == "" {
			return
		}
	}
	var dropped []string
	kept := config
	for range 2 { // dropping a remote changes what a branch's "remote" means
		judged := kept
		kept = slices.DeleteFunc(slices.Clone(kept), func(e git.Entry) bool {
			if isModule && e.Key() == "core.worktree" || judged.InertWhenNew(e, func(remote string) bool { return s.SafeRemote(checkout, remote) }) {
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
