package inputs

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// A record is what one result was worked out from. The watcher's lock guards it. A nil record never holds.
type record struct {
	// nodes are the files and directories that it has had watched.
	nodes map[watch]*node
	// found has what is at each real path that it has followed.
	found map[string]place
	// checks stand in for watches: see [Recheck].
	checks []func() bool
	// finished is set once the work is done, changed once an input is no longer the same, and dropped if that cannot be told.
	finished, changed, dropped bool
}

// A node is what matters of one file or directory, besides its own status.
type node struct {
	path string
	// names are those of its entries that have been looked at, in lower case. all stands for every one.
	names map[string]Aspect
	all   bool
	// listing, if not nil, has the type of each entry.
	listing map[string]fs.FileMode
}

// A place is a watched directory, or a link, or neither.
type place struct {
	dir  *node
	link string
	// isFile is set if it is there, and is neither.
	isFile bool
}

// maxLinks is the kernel's limit on links in one path.
const maxLinks = 40

func (r *record) note(path string, what Aspect) {
	watcher.Lock()
	defer watcher.Unlock()
	if dir := r.follow(path, what); dir != nil && what == Entries {
		dir.all = true
	}
}

func (r *record) recheck(same func() bool) {
	watcher.Lock()
	defer watcher.Unlock()
	if !r.finished {
		r.checks = append(r.checks, same)
	}
}

// recheckStatus stands in for the watch that the kernel refuses on what the user cannot read.
// Its permissions may change by way of another name or mount, of which its parent hears nothing.
func (r *record) recheckStatus(path string) {
	status := func() (st unix.Stat_t) {
		_ = unix.Lstat(path, &st)
		if st.Atim = (unix.Timespec{}); st.Mode&unix.S_IFMT == unix.S_IFDIR { // whose entries do not show
			return unix.Stat_t{Ino: st.Ino, Mode: st.Mode, Uid: st.Uid, Gid: st.Gid}
		}
		return st
	}
	was := status()
	r.checks = append(r.checks, func() bool { return status() == was })
}

// noteListing returns what takes the entries, once they have been read.
func (r *record) noteListing(path string) func([]fs.DirEntry, error) {
	watcher.Lock()
	defer watcher.Unlock()
	dir := r.follow(path, Entries)
	if dir == nil {
		return func([]fs.DirEntry, error) {}
	}
	return func(entries []fs.DirEntry, err error) {
		watcher.Lock()
		defer watcher.Unlock()
		if r.finished { // a stranger's listing, which may be later than what the work saw
			return
		}
		// Events wait in the queue until the work is done, so none is judged without this.
		dir.listing, r.dropped = make(map[string]fs.FileMode, len(entries)), r.dropped || err != nil
		for _, e := range entries {
			dir.listing[e.Name()] = e.Type()
		}
	}
}

// follow takes the steps that the kernel would, and watches each directory before it looks into it. It returns the one at path, if it is one.
func (r *record) follow(path string, what Aspect) *node {
	if r.dropped = r.dropped || !strings.HasPrefix(path, "/"); r.dropped || r.finished {
		return nil
	}
	at, rest := "", path
	for links := 0; !r.dropped; {
		dir := r.find(at).dir
		var name string
		if name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/"); dir == nil || name == "" {
			return dir
		} else if name == ".." {
			at = at[:max(0, strings.LastIndexByte(at, '/'))]
		}
		if name == "." || name == ".." {
			continue
		} else if rest == "" && what == Kind && !strings.HasSuffix(path, "/") {
			dir.depend(name, Kind)
			break
		}
		dir.depend(name, Status)
		switch p := r.find(at + "/" + name); {
		case p.link != "":
			if links, rest = links+1, p.link+"/"+rest; p.link[0] == '/' {
				at = ""
			}
			r.dropped = r.dropped || links > maxLinks
		case p.isFile && strings.Trim(rest, "/") == "":
			// It has a watch of its own, since it can be changed by way of another name.
			if _, err := r.watch(at+"/"+name, fileEvents); errors.Is(err, unix.EACCES) {
				r.recheckStatus(at + "/" + name)
			} else if err != nil {
				r.fail(err)
			}
			return nil
		default:
			at += "/" + name
		}
	}
	return nil
}

// depend allows for a directory that ignores case. Beyond ASCII, any name may be another's spelling.
func (n *node) depend(name string, what Aspect) {
	name = strings.ToLower(name)
	n.names[name], n.all = max(n.names[name], what), n.all || !isASCII(name)
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// find takes a real path, which is "" for the root, in a directory that is being watched for its name.
func (r *record) find(path string) place {
	p, known := r.found[path]
	if known {
		return p
	}
	var err error
	if path == "" {
		p.dir, err = r.watch("/", dirEvents)
	} else {
		p.dir, err = r.watch(path, dirEvents)
	}
	switch {
	case errors.Is(err, unix.ENOTDIR):
		p.link, _ = os.Readlink(path) // if it has gone, an event says so
		p.isFile = p.link == ""
	case errors.Is(err, unix.ENOENT):
	case errors.Is(err, unix.EACCES) && path != "" && unix.Access(path, unix.X_OK) != nil: // nothing in it shows until its permissions change
		r.recheckStatus(path)
	case err != nil:
		r.fail(err)
	}
	r.found[path] = p
	return p
}

func (r *record) fail(err error) {
	if errors.Is(err, unix.ENOENT) { // it has just gone
		r.changed = true
	} else {
		r.dropped = true
	}
}

func (r *record) watch(path string, events uint32) (*node, error) {
	w, err := watcher.add(path, events)
	if err != nil {
		return nil, err
	} else if r.nodes[w] == nil {
		r.nodes[w] = &node{path: path, names: map[string]Aspect{}}
	}
	return r.nodes[w], nil
}

// isChangedBy reports whether an event may have changed an input. With no name, it is about the node itself.
func (r *record) isChangedBy(w watch, name string) bool {
	n := r.nodes[w]
	if n == nil {
		return false
	}
	aspect := n.names[strings.ToLower(name)]
	switch {
	case name == "" || n.all || aspect > Kind || !isASCII(name):
		return true
	case n.listing == nil:
		return aspect == Kind
	case !r.finished: // the work may have seen a state that has passed since
		return true
	}
	was, listed := n.listing[name]
	now, err := os.Lstat(n.path + "/" + name)
	if !listed {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return err != nil || !was.IsRegular() || !now.Mode().IsRegular()
}

// finish reports whether all the inputs could be watched.
func (r *record) finish() bool {
	if r == nil {
		return false
	}
	watcher.Lock()
	defer watcher.Unlock()
	watcher.catchUp()
	r.finished, r.found = true, nil
	watcher.prune()
	return !r.dropped
}

func (r *record) holds() bool {
	if r == nil {
		return false
	}
	watcher.Lock()
	watcher.catchUp()
	holds, checks := !r.changed && !r.dropped, r.checks
	watcher.Unlock()
	return holds && !slices.ContainsFunc(checks, func(same func() bool) bool { return !same() })
}

func (r *record) drop() {
	if r != nil {
		watcher.Lock()
		defer watcher.Unlock()
		r.dropped = true
	}
}
