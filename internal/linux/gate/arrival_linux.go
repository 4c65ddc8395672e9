package gate

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/vetted"
)

// Only a link or a directory that arrives on a path can make it lead somewhere new. So init makes all those calls, in the
// Open places too, and first checks them against the paths that an agent's own tools may be about to open: see package vetted.

// An arrival is a new link to target at to, or else the move there of what is at from.
type arrival struct {
	from, to Entry
	target   string
}

// putLink makes a symbolic link to target at e, by running call.
func (r *request) putLink(e Entry, target string, call func() error) error {
	if err := r.reserve(e); err != nil {
		return err
	}
	return r.arrive(call, arrival{to: e, target: target})
}

func (r *request) makeSymlink(target string, e Entry) error {
	return r.putLink(e, target, func() error { return unix.Symlinkat(target, e.dir, e.name) })
}

// arrive runs call, unless the arrivals would mislead a tool.
func (r *request) arrive(call func() error, arrivals ...arrival) error {
	if err := r.claims.raise(vetted.Arriving); err != nil {
		return err
	} else if r.claims.others(vetted.Following, 1) {
		return r.giveWay()
	}
	lists, err := r.vetted.List()
	if err != nil {
		return err
	} else if len(lists[0])+len(lists[1]) == 0 {
		return call()
	}
	concerned := affected(lists, arrivals) != nil
	if concerned && !r.arrivesAlone() || slices.ContainsFunc(arrivals, r.hasMoved) {
		return r.giveWay()
	} else if !concerned {
		return call()
	} else if err := r.follows(arrivals); err != nil {
		r.refusal = &Refusal{Path: arrivals[0].to.path, Why: "an agent's own tool may be about to open that: " + err.Error()}
		return unix.EACCES
	}
	return call()
}

// follows records where the arrivals make the paths go. It fails if a tool must not go there.
func (r *request) follows(arrivals []arrival) error {
	lists, err := r.vetted.List()
	if err != nil {
		return err
	}
	follower := vetted.Follower{Rules: r.Rules, Readlink: readlinkAfter(arrivals)}
	follower.Closes = func(path string) bool { return r.Judge.Concerns(path) || r.lacksApproval(path) }
	var added []vetted.Path
	for _, s := range affected(lists, arrivals) {
		ways, err := follower.Follow(s.Path, s.steered)
		if err != nil {
			return err
		}
		added = append(added, slices.DeleteFunc(ways, func(p vetted.Path) bool { return slices.Contains(lists[0], p) || slices.Contains(lists[1], p) })...)
	}
	return r.vetted.Extend(added)
}

func (r *request) giveWay() error {
	r.again = unix.EBUSY
	return errInTheWay
}

// arrivesAlone keeps other arrivals from beginning, and waits a little for those that have.
func (r *request) arrivesAlone() bool {
	if r.claims.raise(vetted.Following) != nil {
		return false
	}
	for range 20 {
		if !r.claims.others(vetted.Arriving, 1) {
			return true
		}
		time.Sleep(100 * time.Microsecond)
	}
	return false
}

// hasMoved reports whether a directory of a's has got another path since the call read that.
func (r *request) hasMoved(a arrival) bool {
	return slices.ContainsFunc([]Entry{a.from, a.to}, func(e Entry) bool {
		if e.path == "" {
			return false
		}
		now, _ := r.pathOf(e.dir) // one that cannot be read is another
		return now != fspath.Parent(e.path)
	})
}

// A start is a path to follow anew.
type start struct {
	vetted.Path
	steered bool
}

func affected(lists [2][]vetted.Path, arrivals []arrival) (starts []start) {
	for _, list := range lists {
		for _, p := range list {
			for _, a := range arrivals {
				if p.After(a.to.path) != nil {
					starts = append(starts, start{Path: p})
				}
				if a.from.path == "" {
					continue
				}
				// A look-up that has entered a directory goes along with it. The file is the same, unless it climbs out again.
				for _, rest := range p.After(a.from.path) {
					if moved := (vetted.Path{Name: a.to.path + "/" + rest, Edits: p.Edits}); rest != "" {
						starts = append(starts, start{moved, strings.Contains("/"+rest+"/", "/../")})
					}
				}
			}
		}
	}
	return starts
}

// readlinkAfter reads links as they will be once the arrivals have been made.
func readlinkAfter(arrivals []arrival) func(string) (string, error) {
	return func(path string) (string, error) {
		for _, a := range arrivals {
			if path == a.to.path && a.target != "" {
				return a.target, nil
			} else if a.from.path != "" && fspath.Within(path, a.to.path) {
				return os.Readlink(a.from.path + path[len(a.to.path):])
			}
		}
		return os.Readlink(path)
	}
}
