package checkpoint

import (
	"errors"
	"path"
	"strings"
)

// maxGitFile bounds what is read into memory of a file that a command can write.
const maxGitFile = 256 << 20

// A repoTarget is how a rewind of one git directory departs from what was
// recorded. Its paths start at that directory.
type repoTarget struct {
	// rel is the directory's path from the root.
	rel string
	// dropCaches is set if the recorded caches may name objects that were not recorded.
	dropCaches bool
	// keepObjects is set if the objects that were added since must stay.
	keepObjects bool
	shared      sharing
}

var (
	errSharedRepo = errors.New("it is the repository of another checkout too")
	errSharedRefs = errors.New("it holds another checkout's branches too, and sbx cannot tell them apart in a reftable")
)

// repoTargetAt returns the target for a directory if it is a git directory on either side, or else nil.
func (c *comparer) repoTargetAt(rel string, old, now *Entry, olds []Entry) (t *repoTarget, err error) {
	dir := path.Join(c.old.root.Name, rel)
	wasRepo := old.Is(Dir) && isGitDir(dir, olds)
	if !wasRepo && (!now.Is(Dir) || !isGitDir(dir, now.children)) {
		return nil, nil
	}
	t = &repoTarget{rel: rel}
	if c.scan != nil {
		if t.shared, err = c.sharingOf(rel, now); err != nil {
			return nil, err
		}
	}
	if t.shared.inUse && !wasRepo {
		return nil, errSharedRepo
	}
	// Format 1 could record a ref without the objects that git had just written for it.
	mayBeTorn := wasRepo && c.from.format == 1
	t.keepObjects = t.shared.inUse || mayBeTorn && c.scan != nil
	t.dropCaches = (mayBeTorn || find(olds, "gc.pid") != nil || withinAny(dir, c.from.busyRepos)) &&
		!orAbsent(find(olds, "objects")).equals(orAbsent(now.at("objects")))
	return t, nil
}

// inner makes a path from the root start at the git directory.
func (t *repoTarget) inner(rel string) string { return strings.TrimPrefix(rel, t.rel+"/") }

// stays is the target of a path that a rewind must not touch.
var stays = &Entry{Kind: Skipped}

// of returns what a path is to become, given what was recorded and what is there.
func (t *repoTarget) of(rel string, old, now *Entry) *Entry {
	if t == nil {
		return old
	}
	rel = t.inner(rel)
	if e := t.shared.target(rel, now); e != nil {
		return e
	}
	if isTransient(rel) || t.dropCaches && isObjectCache(rel) {
		old = nil
	}
	isObject := strings.HasPrefix(rel, "objects/") && !strings.HasPrefix(rel, "objects/info/") && !isObjectCache(rel) && path.Ext(rel) != ".lock" ||
		strings.HasPrefix(rel, "lfs/objects/")
	if t.keepObjects && isObject && old == nil && now != nil && rel != "objects/info" && rel != "objects/pack" {
		return stays
	}
	return old
}

// problem returns why a path that differs cannot be restored, or nil.
func (t *repoTarget) problem(rel string, now *Entry) error {
	if t != nil && t.shared.inUse && t.inner(rel) == "reftable" && now.at("tables.list") != nil {
		return errSharedRefs
	}
	return nil
}

// pathsToLocks returns the paths that lead to git's locks in the workspace. A
// lock goes even if it was there at the checkpoint, so these are always compared.
func pathsToLocks(workspace *Entry) map[string]bool {
	paths := map[string]bool{}
	eachGitDir(workspace.Name, workspace, func(dir string, repo *Entry) {
		repo.walk(dir, func(abs string, e *Entry) bool {
			if e.Kind == File && isTransient(abs[len(dir)+1:]) {
				for rel := path.Clean("." + abs[len(workspace.Name):]); !paths[rel]; rel = path.Dir(rel) {
					paths[rel] = true
				}
			}
			return true
		})
	})
	return paths
}
