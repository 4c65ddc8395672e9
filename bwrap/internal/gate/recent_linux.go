package gate

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Programs make many files in a row in one directory. Finding that directory
// and the caller's umask costs more than making the file, so both are
// remembered until the command does something that could change them.
type recent struct {
	tid   uint32
	since time.Time
	// umask is -1 until it has been read.
	umask int
	// text is a directory as the caller spelled it, from its working directory or the root.
	text, path string
	dir        int

	// changer last called chdir or umask. The kernel does that some time after the answer.
	changer   uint32
	changedAt time.Time
}

const (
	// recentFor bounds how long a change from outside the sandbox can go unseen.
	recentFor = 5 * time.Millisecond
	// settling is how long other threads' facts are not remembered after a chdir or umask.
	settling = 20 * time.Millisecond
)

func (c *recent) drop() {
	if c.text != "" {
		unix.Close(c.dir)
	}
	c.tid, c.text, c.umask = 0, "", -1
}

// changing is the answer to chdir and umask.
func (r *request) changing() answer {
	r.recent.drop()
	r.recent.changer, r.recent.changedAt = r.tid, time.Now()
	return pass
}

// recall makes r.recent hold only what is still true for this caller.
func (r *request) recall() {
	c, now := &r.recent, time.Now()
	if c.tid == r.tid && now.Sub(c.since) < recentFor {
		return
	}
	if c.drop(); c.changer == r.tid || now.Sub(c.changedAt) > settling {
		c.tid, c.since = r.tid, now
	}
}

// newEntry is entry, for a name that is about to be made.
func (r *request) newEntry(n name, text string) (e entry, miss answer, ok bool) {
	c := &r.recent
	start := strings.LastIndexByte(text, '/') + 1
	dir, last := text[:start], text[start:]
	usual := start > 0 && last != "" && last != "." && last != ".." && (n.at == unix.AT_FDCWD || text[0] == '/')
	if usual && c.text == dir {
		return entry{dir: c.dir, name: last, path: c.path + last}, pass, true
	}
	rt, err := r.routeOf(n.at, text, 0)
	if err != nil {
		return e, pass, false
	}
	r.walked = false
	if e, err = r.entry(rt); err != nil {
		return e, r.lost(rt, err, false), false
	}
	// Only where every change to the way there passes through the gate.
	if usual && !r.walked && !strings.Contains(dir, "..") && !r.isOpen(e.path) {
		if c.text != "" {
			unix.Close(c.dir)
		}
		r.opened = r.opened[:len(r.opened)-1] // e.dir, which was opened last
		c.text, c.dir, c.path = dir, e.dir, strings.TrimSuffix(e.path, last)
	}
	return e, pass, true
}
