package checkpoint

import (
	"path"
	"slices"
	"strings"
)

// What the names in a git directory mean, from gitrepository-layout(5). Paths are from that directory.

// isGitDir reports whether a directory is a repository's, bare or not. One
// called .git counts whatever a command has left of it.
func isGitDir(dir string, children []Entry) bool {
	hasDir := func(name string) bool { e := find(children, name); return e.Is(Dir) || e.Is(Skipped) }
	return path.Base(dir) == ".git" || find(children, "HEAD") != nil && hasDir("objects") && hasDir("refs")
}

// eachGitDir visits the git directories at and beneath a directory of the workspace, parents first.
func eachGitDir(path string, dir *Entry, visit func(path string, repo *Entry)) {
	if isGitDir(path, dir.children) {
		visit(path, dir)
	}
	for i := range dir.children {
		if e := &dir.children[i]; e.Kind == Dir {
			eachGitDir(path+"/"+e.Name, e, visit)
		}
	}
}

// cutWorktree splits worktrees/NAME/REST. Any other path is all rest.
func cutWorktree(rel string) (name, rest string) {
	if after, ok := strings.CutPrefix(rel, "worktrees/"); ok {
		name, rest, _ = strings.Cut(after, "/")
		return name, rest
	}
	return "", rel
}

// isTransient reports whether a path is a lock or a half-written file, which
// means something only while the git that made it runs. The places are spelt
// out because a bare repository may hold a checkout, with its Cargo.lock.
func isTransient(rel string) bool {
	_, rel = cutWorktree(rel)
	top, _, nested := strings.Cut(rel, "/")
	name := path.Base(rel)
	switch {
	case !nested:
		return strings.HasSuffix(name, ".lock") || name == "packed-refs.new" || name == "gc.pid"
	case top == "objects" && (strings.Contains(rel, "/tmp_") || strings.HasPrefix(name, ".tmp-")):
		return true
	}
	return strings.HasSuffix(name, ".lock") &&
		slices.Contains([]string{"refs", "logs", "reftable", "objects", "info", "rebase-merge", "rebase-apply", "sequencer"}, top)
}

// isObjectCache reports whether a path only speeds up finding objects. Git
// does without it, but `git fsck` fails if it names one that is gone.
func isObjectCache(rel string) bool {
	return strings.HasPrefix(rel, "objects/info/commit-graph") || strings.HasPrefix(rel, "objects/pack/multi-pack-index")
}

// holdsObjects reports whether a path is a loose object, or one of the two files that a pack needs.
func holdsObjects(rel string) bool {
	dir, name := path.Split(rel)
	if dir == "objects/pack/" {
		return !isTransient(rel) && (path.Ext(name) == ".pack" || path.Ext(name) == ".idx")
	}
	return len(dir) == len("objects/00/") && strings.HasPrefix(dir, "objects/") && !isTransient(rel)
}
