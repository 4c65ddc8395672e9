package checkpoint

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/nofollow"
	"sbx/internal/progress"
)

// repoPatience is how long a repository that git keeps rewriting is tried.
const repoPatience = 10 * time.Second

// settleRepositories reads again each repository that holds a path that is
// changing, and notes those that the scan does not have whole.
func (sc *scan) settleRepositories(b *batch, changing []string) (err error) {
	if len(changing) == 0 && sc.deadline.IsZero() {
		return nil
	}
	sc.meter = progress.Start(sc.messages, "reading a repository that git is writing", 0)
	defer sc.meter.Stop()
	if !sc.deadline.IsZero() {
		sc.deadline = sc.deadline.Add(sc.allowed / 4)
	}
	for i := range sc.roots {
		eachGitDir(sc.roots[i].Name, &sc.roots[i], func(path string, repo *Entry) {
			whole := len(skippedIn(path, repo)) == 0
			if err == nil && slices.ContainsFunc(changing, func(p string) bool { return fspath.Within(p, path) }) {
				sc.busyRepos = append(sc.busyRepos, path)
				if whole {
					whole, err = sc.settleRepository(b, path, repo)
				}
			}
			if !whole {
				sc.partialRepos = append(sc.partialRepos, path)
			}
		})
	}
	if err != nil || len(sc.busyRepos) == 0 {
		return err
	}
	sc.disregard(sc.activity) // the new listings have brought it back
	return sc.observe(func() error { return nil })
}

func (sc *scan) settleRepository(b *batch, path string, repo *Entry) (whole bool, err error) {
	for began := time.Now(); !whole && err == nil && time.Since(began) < repoPatience && !sc.isLate(); {
		whole, err = sc.rereadRepository(b, path, repo)
	}
	return whole, err
}

// rereadRepository reads a repository in the opposite order to that in which
// git writes, so that nothing that it reads can name what it does not. Git
// stores objects before the refs, logs and indexes that name them. It packs a
// ref or an object before it deletes the loose one.
//
// So new commits cannot spoil the result, however fast they come. Only the
// deletion of objects can, and then it reports false. The next try has less to read.
func (sc *scan) rereadRepository(b *batch, path string, repo *Entry) (whole bool, err error) {
	isObjects := func(name string) bool { return name == "objects" }
	followsRefs := func(name string) bool {
		return name == "packed-refs" || name == "shallow" || name == "lfs" || strings.HasPrefix(name, "sharedindex.")
	}
	namesObjects := func(name string) bool {
		// Submodules have turns of their own, and a checkout in a bare repository is not git's.
		return !isObjects(name) && !followsRefs(name) && name != "modules" && repo.at(name+"/.git") == nil
	}
	lastHead := *orAbsent(repo.at("HEAD"))

	if err := sc.relist(path, isObjects); err != nil {
		return false, err
	}
	needed := objectFiles(repo)
	for _, part := range []func(string) bool{namesObjects, followsRefs} {
		if err := sc.relist(path, part); err != nil {
			return false, err
		}
		// Chosen first, since part looks at entries that the readers change.
		chosen := map[string]bool{}
		for _, child := range repo.children {
			chosen[child.Name] = part(child.Name)
		}
		if err := sc.reread(b, path, func(name string) bool { return chosen[name] }); err != nil {
			return false, err
		}
	}
	if err := sc.relist(path, isObjects); err != nil {
		return false, err
	}
	if err := sc.relist(path+"/objects", func(name string) bool { return name == "pack" }); err != nil {
		return false, err
	}
	needed = append(needed, objectFiles(repo)...)
	if err := sc.reread(b, path, isObjects); err != nil {
		return false, err
	}

	lost := slices.ContainsFunc(needed, func(rel string) bool { return repo.at(rel) == nil })
	// A branch can be left and deleted after HEAD was read. One with no commits yet stays in HEAD.
	headStands := sc.headExists(repo) || lastHead.equals(orAbsent(repo.at("HEAD")))
	return !lost && headStands && sc.hasRefTables(path, repo) && len(skippedIn(path, repo)) == 0, nil
}

// objectFiles lists the files that hold a repository's objects, with those that went while they were listed.
func objectFiles(repo *Entry) (paths []string) {
	repo.at("objects").walk("objects", func(rel string, _ *Entry) bool {
		if holdsObjects(rel) {
			paths = append(paths, rel)
		}
		return true
	})
	return paths
}

// stored returns one of git's small files, as the scan has read it.
func (sc *scan) stored(e *Entry) []byte {
	if !e.Is(File) || e.Size > maxGitFile {
		return nil
	}
	data, _ := sc.object(e.Hash) // one that is damaged says nothing
	return data
}

func (sc *scan) headExists(repo *Entry) bool {
	branch := git.HeadBranch(sc.stored(repo.at("HEAD")))
	return branch == "" || repo.at(branch) != nil || repo.at("reftable") != nil ||
		git.ParsePackedRefs(sc.stored(repo.at("packed-refs")))[branch] != ""
}

// hasRefTables reports whether every table that a reftable's list names was read.
func (sc *scan) hasRefTables(path string, repo *Entry) bool {
	all := true
	repo.walk(path, func(dir string, e *Entry) bool {
		if e.Name == "reftable" {
			for table := range strings.FieldsSeq(string(sc.stored(e.at("tables.list")))) {
				all = all && e.at(table) != nil
			}
		}
		return e == repo || e.Name == "worktrees" || filepath.Dir(dir) == path+"/worktrees"
	})
	return all
}

// relist lists anew what is beneath some of a directory's names.
func (sc *scan) relist(path string, only func(name string) bool) error {
	return sc.withParent(path, func(parent *nofollow.Dir, e *Entry) error {
		fresh := Entry{Name: e.Name, Kind: Dir}
		if err := sc.listDir(parent, path, &fresh, e, region{inGit: true, only: only}); err != nil {
			return err
		}
		for _, child := range e.children {
			if !only(child.Name) {
				fresh.children = append(fresh.children, child)
			}
		}
		slices.SortFunc(fresh.children, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
		e.children = fresh.children
		return nil
	})
}

// reread reads what [scan.relist] has found changed.
func (sc *scan) reread(b *batch, path string, only func(name string) bool) error {
	return sc.withParent(path, func(parent *nofollow.Dir, e *Entry) error {
		sc.count(e)
		return sc.readEntry(b, parent, path, e, func(p string, child *Entry) bool { return filepath.Dir(p) != path || only(child.Name) })
	})
}

// withParent opens the parent of a directory that the scan holds, unless either has gone.
func (sc *scan) withParent(path string, do func(parent *nofollow.Dir, e *Entry) error) error {
	e := lookup(sc.roots, path)
	if !e.Is(Dir) {
		return nil
	}
	err := inParent(rootOf(sc.roots, path).Name, path, func(parent *nofollow.Dir) error { return do(parent, e) })
	if nofollow.Gone(err) {
		e.become(absent)
		return nil
	}
	return err
}
