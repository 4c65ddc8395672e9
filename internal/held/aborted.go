package held

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/text"
)

// A merge, pull or rebase that cannot write a file gives up with the others written, and HEAD and the index as they were.
// Git then refuses to try again, since it takes those for local changes. It records nowhere what it was
// merging, so that is found by looking for the commit whose files the checkout has.

// maxTried bounds the commits that are compared with HEAD.
const maxTried = 30

func modified(dir, name string) (at time.Time) {
	if info, err := os.Lstat(filepath.Join(dir, name)); err == nil {
		at = info.ModTime()
	}
	return at
}

// An attempt is a merge that git may have begun.
type attempt struct {
	// start is the commit that it started from, and one of targets may be what it was merging.
	start   string
	targets []string
	began   time.Time
}

// attempt returns the last since the mark. It has no targets if there is none.
func (r Reflog) attempt() (a attempt) {
	dir := r.repo.GitDir
	if dir == "" {
		return a
	}
	first := func(name string) string {
		data, _ := git.ReadFile(filepath.Join(dir, name)) // then it names no commit
		return append(strings.Fields(string(data)), "")[0]
	}
	// ORIG_HEAD is not written again if it would stay the same. A reset writes it too, and then the reflog.
	if a.began = modified(dir, "FETCH_HEAD"); a.began.After(r.fetched) {
		a.targets = []string{first("FETCH_HEAD")}
	} else if a.began = modified(dir, "ORIG_HEAD"); a.began.After(r.started) && a.began.After(modified(dir, "logs/HEAD")) && first("MERGE_HEAD") == "" {
		_ = git.Tips(r.repo.CommonDir, nil, func(ref, object string) { // what has been read counts
			if (strings.HasPrefix(ref, "refs/heads/") || strings.HasPrefix(ref, "refs/remotes/")) && !slices.Contains(a.targets, object) {
				a.targets = append(a.targets, object)
			}
		})
	} else {
		return a
	}
	a.start, a.targets = first("ORIG_HEAD"), a.targets[max(len(a.targets)-maxTried, 0):] // loose refs come last, and have moved lately
	return a
}

// mayHaveChanged reports whether the file at path, or else the nearest directory above it, has changed since the attempt began.
func (a attempt) mayHaveChanged(path string) bool {
	for !fspath.Exists(path) && path != "/" {
		path = fspath.Parent(path)
	}
	return !modified(path, "").Before(a.began)
}

// aborted returns the files that git could not change on its way from one commit to another, and
// what takes back the rest. It returns nothing unless the checkout is just as such an attempt leaves it.
func (j *judge) aborted(a attempt, target string) (closed []string, undo leftovers) {
	from, err1 := j.history.Commit(a.start)
	to, err2 := j.history.Commit(target)
	changes := map[string][2]git.Item{}
	if err1 != nil || err2 != nil || j.history.Compare(from, to, func(rel string, from, to git.Item) { changes[rel] = [2]git.Item{from, to} }) != nil {
		return nil, nil
	}
	undo = leftovers{}
	died := false // git removes files first, writes the others in order, and stops at a directory that it cannot make
	for _, rel := range slices.Sorted(maps.Keys(changes)) {
		old, now, path := changes[rel][0], changes[rel][1], filepath.Join(j.repo.Root, rel)
		if old.Mode == git.ModeGitlink || now.Mode == git.ModeGitlink || died && now != (git.Item{}) {
			continue
		} else if real, _ := ReadReal(path); j.item(real) == now && a.mayHaveChanged(path) { // what cannot be read is absent
			undo.add(path, old)
		} else if !j.Files.Rules.Write(path).Allowed() && j.item(real) == old && !j.isShown(path) {
			closed, died = append(closed, path), died || !fspath.Exists(fspath.Parent(path))
		} else {
			return nil, nil
		}
	}
	isChanged := func(rel []byte) bool { _, ok := changes[string(rel)]; return ok }
	staged := map[string]git.Item{}
	err := git.Staged(j.repo.GitDir, git.HashSize(j.repo.GitDir), isChanged, func(rel string, item git.Item, _ bool) { staged[rel] = item })
	for rel, change := range changes {
		if err != nil || staged[rel] != change[0] {
			return nil, nil
		}
	}
	return closed, undo
}

// findAborted returns the error about such an attempt, if there has been one.
func (j *judge) findAborted(a attempt) (err error) {
	most := 0 // an ancestor of the target explains only some of the files
	for i := 0; i < len(a.targets) && j.history != nil; i++ {
		if closed, undo := j.aborted(a, a.targets[i]); len(closed) > 0 && len(undo) > most {
			steps := j.steps(undo, "git diff --name-status HEAD "+text.Quote(a.targets[i]))
			most, err = len(undo), j.halfDone(closed, "outside the sandbox, take back what it did with "+steps+", and then run it again there")
		}
	}
	return err
}
