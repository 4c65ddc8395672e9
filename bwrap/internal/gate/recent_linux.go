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
	// text is a directory as the caller spelled it, from its working directory or the root.
	text, path string
	dir        int
}

// A change is the last call of chdir, or of umask. The kernel makes it some time after the answer.
type change struct {
	tid uint32
	at  time.Time
}

// settledFor reports whether what a thread was seen to have, at that time, came after the change.
func (c change) settledFor(tid uint32, seen time.Time) bool {
	return c.tid == tid && seen.After(c.at) || seen.Sub(c.at) > settling
}

const (
	// recentFor bounds how long a change from outside the sandbox can go unseen.
	recentFor = 5 * time.Millisecond
	// umaskFor is far less than it takes for a thread's number to be used again.
	umaskFor = 500 * time.Millisecond
	// settling is how long other threads' facts are not remembered after a chdir or umask.
	settling = 20 * time.Millisecond
)

func (c *recent) drop() {
	if c.text != "" {
		unix.Close(c.dir)
	}
	c.tid, c.text = 0, ""
}

// changing is the answer to chdir and umask.
func (r *request) changing(last *change) answer {
	r.recent.drop()
	*last = change{r.tid, time.Now()}
	return pass
}

// recall makes r.recent hold only what is still true for this caller.
func (r *request) recall() {
	c, now := &r.recent, time.Now()
	if c.tid == r.tid && now.Sub(c.since) < recentFor {
		return
	}
	c.drop()
	if r.dirChange.settledFor(r.tid, now) {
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
		return e, r.lost(rt, err), false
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
