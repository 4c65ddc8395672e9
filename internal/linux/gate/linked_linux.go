package gate

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A Linked is a private directory with links to the host's entries: see package links. A change to one of
// those leads to the read-only alias, so the gate copies the entry and tries the call again.
type Linked struct {
	path string
	pair links.Pair
	// mount identifies the private directory's.
	mount uint64
	// retried has the latest calls that have found the copy made, by the remainder of their IDs.
	retried [64]atomic.Uint64
}

// OpenLinked is for the directory at path, whose links lead to alias.
func OpenLinked(path, alias string) (*Linked, error) {
	own, err1 := nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH|unix.O_DIRECTORY)
	host, err2 := nofollow.OpenPath(unix.AT_FDCWD, alias, unix.O_PATH|unix.O_DIRECTORY)
	return &Linked{path: path, pair: links.Pair{Own: own, Host: host, Alias: alias}, mount: nofollow.MountID(own)}, errors.Join(err1, err2)
}

// BorrowedDir is the Why for a change by way of a directory of the host's, when the workspace has a copy of that.
const BorrowedDir = "that was the host's directory, which is read-only. The workspace now has a copy of it"

// unalias returns the directory that borrows what is at path, or nil, and the path that commands know that by.
func (g *Gate) unalias(path string) (*Linked, string) {
	for _, l := range g.Linked {
		if rest, ok := strings.CutPrefix(path, l.pair.Alias+"/"); ok && path == filepath.Clean(path) && g.Rules.Access(path) != rules.Hidden {
			return l, fspath.Child(l.path, rest)
		}
	}
	return nil, path
}

// copyUp has the call tried again once the link on the way to path has been replaced, and reports whether that is so.
func (r *request) copyUp(l *Linked, path string) (again bool, err error) {
	if !r.Rules.Layered(path) || r.Rules.Access(path) != rules.Writable {
		return false, unix.EROFS
	}
	r.umask = 0
	unix.Umask(r.umask)
	if err = l.pair.CopyUp(path[len(l.path)+1:]); err == nil || errors.Is(err, links.ErrBusy) {
		r.again = unix.EROFS
	}
	return r.again != 0, err
}

// changeBorrowed answers a change that has led to one of l's borrowed entries. One that comes from a working
// directory in there leads there again, and is refused: the command would not see what it had written.
func (r *request) changeBorrowed(l *Linked, path string) answer {
	again, err := r.copyUp(l, path)
	switch {
	case again:
		return pass
	case errors.Is(err, links.ErrNotBorrowed) && l.retried[r.id%uint64(len(l.retried))].Swap(r.id) != r.id:
		r.again = unix.EROFS // another call has just made the copy
		return pass
	case errors.Is(err, links.ErrNotBorrowed):
		r.refusal = &Refusal{Path: path, Why: BorrowedDir}
	case errors.Is(err, links.ErrTooLarge):
		r.refusal = &Refusal{Path: path, Why: err.Error()}
	case errors.Is(err, unix.EROFS):
		r.refusal = &Refusal{Path: path}
	case !errors.Is(err, links.ErrNotUsers):
		return result(err)
	}
	return result(unix.EROFS)
}

// copiesUp replaces the link at e, if it is a borrowed entry's, and reports whether the call is to be tried again.
// A link that was moved would no longer be known for one, and "mkdir -p" goes into the directory that it has found.
func (r *request) copiesUp(e Entry) (again bool) {
	for _, l := range r.Linked {
		if e.path != l.path && fspath.Within(e.path, l.path) {
			if target, _ := r.readLink(e.dir, strings.TrimRight(e.name, "/")); target == l.pair.Alias+e.path[len(l.path):] {
				again, _ = r.copyUp(l, e.path) // the call goes on with the link
			}
		}
	}
	return again
}

// inCopy returns the workspace's copy of a directory that the caller has opened through a link, or else that directory.
// "cp FILE DIR" and "rm -r" work from a descriptor, which they have got before their first change.
func (r *request) inCopy(dir int) int {
	if len(r.Linked) == 0 {
		return dir
	}
	path, _ := r.pathOf(dir) // what has none is no directory
	if l, path := r.unalias(path); l != nil {
		if own, err := r.keep(nofollow.OpenPath(r.root, path, unix.O_PATH|unix.O_DIRECTORY)); err == nil {
			return own
		}
	}
	return dir
}

// linkToBorrowed answers the making of a link at e to one of l's borrowed entries, which is what "mv" and "cp -r"
// make of the link to that. Outside the sandbox it would lead nowhere, so a file is copied, and a directory refused.
func (r *request) linkToBorrowed(l *Linked, path string, e Entry) answer {
	// Through a link of the host's, init might read what only Landlock keeps from the command.
	target := l.pair.Alias + path[len(l.path):]
	f, err := r.file(route{from: r.root, text: target}, true, false)
	if err == nil && f.is(unix.S_IFREG) && f.path == target {
		return r.makeEntry(e, fspath.File, func(e Entry) error { return copyFile(f, e) })
	}
	a := r.changeBorrowed(l, path)
	if r.refusal == nil && r.again == 0 {
		return result(unix.EXDEV)
	}
	return a
}

// isLinked reports whether a descriptor's file is in one of the private directories.
func (g *Gate) isLinked(fd int) bool {
	id := nofollow.MountID(fd)
	return id != 0 && slices.ContainsFunc(g.Linked, func(l *Linked) bool { return l.mount == id })
}
