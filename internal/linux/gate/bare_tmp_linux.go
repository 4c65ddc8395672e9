package gate

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// With no mount on /tmp, the gate keeps a command's output there in a directory of the workspace's, and leads later calls
// to it: see [rules.RuleSet.KeepsOutput]. stat does not come here, since it would be slow and could fail with EINTR.
// So cp and mv would not find their files again. They, and mkstemp, ask for O_EXCL, and are refused as before.

var tmpID = sync.OnceValue(func() nofollow.FileID { return Entry{dir: unix.AT_FDCWD, name: rules.Tmp}.ID() })

// toOutput returns the route to the workspace's file, if rt names one that a command has written in /tmp.
func (r *request) toOutput(rt route) route {
	if r.Bare == nil || r.Bare.Output == "" {
		return rt
	}
	dir, name := filepath.Split(rt.text)
	if dir == "" || dir == "./" {
		if id, err := nofollow.IDOfFD(rt.from); err != nil || id != tmpID() {
			return rt
		}
	} else if !strings.Contains(dir, rules.Tmp) || filepath.Clean(dir) != rules.Tmp || strings.Contains(dir, "..") {
		return rt
	}
	own := r.Bare.Output + "/" + name
	if st, err := (Entry{dir: r.root, name: own}).Stat(); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || !r.Rules.KeepsOutput(rules.Tmp+"/"+name) {
		return rt
	}
	return route{from: r.root, text: own}
}

// beginOutput serves an open that has been refused, if that is to make the workspace's file.
func (r *request) beginOutput(flags int, mode uint32) (a answer, ok bool) {
	path := r.refusal.Path
	if r.Bare.Output == "" || r.refusal.Why != "" || flags&(unix.O_CREAT|unix.O_EXCL) != unix.O_CREAT || !r.Rules.KeepsOutput(path) {
		return a, false
	}
	own := r.Bare.Output + path[len(rules.Tmp):]
	st, err := Entry{dir: r.root, name: own}.Stat()
	// An append to the host's file would lack what that holds. Another kind of entry is one that a sandbox with mounts has left.
	if err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG || err != nil && flags&unix.O_TRUNC == 0 && fspath.Exists(path) || r.makeOutputDir() != nil {
		return a, false
	}
	r.refusal = nil
	if a = r.openOrCreate(route{from: r.root, text: own}, flags, mode); a.errno == 0 && a != pass && err != nil {
		r.Bare.NoteOutput(path, own)
	}
	return a, true
}

// makeOutputDir gives it the mode that commands are to see if it is mounted on /tmp.
func (r *request) makeOutputDir() error {
	if fspath.Exists(r.Bare.Output) {
		return nil
	}
	r.takeFS() // so that no caller's umask applies
	r.umask = 0
	unix.Umask(r.umask)
	return errors.Join(os.MkdirAll(r.Bare.Output, 0o700), unix.Chmod(r.Bare.Output, 0o1777))
}
