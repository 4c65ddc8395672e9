package gate

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/rules"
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
	starts, err := r.affected(arrivals)
	if len(starts) > 0 && !r.arrivesAlone() || r.again != 0 {
		return r.giveWay()
	} else if len(starts) > 0 {
		err = r.follows(arrivals)
	}
	if err != nil {
		r.refusal = &Refusal{Path: arrivals[0].to.path, Why: "an agent's own tool may be about to open that, and " + err.Error()}
		return unix.EACCES
	}
	return call()
}

// affected returns the paths that the arrivals could lead elsewhere. It has the call tried again if their own paths have changed.
func (r *request) affected(arrivals []arrival) ([]vetted.Start, error) {
	paths, err := r.vetted.List()
	if len(paths) == 0 {
		return nil, err
	}
	var moves []vetted.Move
	for _, a := range arrivals {
		if moves = append(moves, vetted.Move{From: r.OnHost(a.from.path), To: r.OnHost(a.to.path)}); r.hasMoved(a.from) || r.hasMoved(a.to) {
			return nil, r.giveWay()
		}
	}
	return slices.DeleteFunc(vetted.Affected(paths, moves), func(s vetted.Start) bool { return r.vetted.IsOver(s.Path) }), nil
}

// follows records where the arrivals make the paths go. It fails if a tool must not go there.
func (r *request) follows(arrivals []arrival) error {
	starts, err := r.affected(arrivals) // again, since another gate may have been ahead
	if err != nil {
		return err
	}
	follower := vetted.Follower{Rules: r.Rules, Layers: r.LayersDir, Readlink: r.readlinkAfter(arrivals), Closes: r.closesToTools}
	var all []vetted.Path
	for _, s := range starts {
		ways, err := follower.Follow(s)
		if err != nil {
			return err
		}
		all = append(all, ways...)
	}
	return r.vetted.Extend(all)
}

// closesToTools adds what the rules alone do not know: a repository's files, and what the launcher has yet to search for.
func (r *request) closesToTools(path string) bool {
	if !r.Judge.Concerns(path) {
		return r.lacksApproval(path)
	}
	e, err := r.entry(route{from: r.root, text: path})
	return err != nil || rules.GitDirAbove(path) != "" || r.Judge.Closes(e, fspath.File)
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

// hasMoved reports whether e's directory has got another path since the call read that.
func (r *request) hasMoved(e Entry) bool {
	if e.path == "" {
		return false
	}
	now, err := r.pathOf(e.dir)
	return err != nil || now != fspath.Parent(e.path)
}

// readlinkAfter reads the host's links as they will be once the arrivals have been made. Init's own view of them
// would not do, as a command can remove one from a layer. Its descriptor of [Config.Shared] is on the host's mounts.
func (r *request) readlinkAfter(arrivals []arrival) func(string) (string, error) {
	toRoot := strings.Repeat("../", strings.Count(r.SharedPath, "/")) + "."
	return func(path string) (string, error) {
		for _, a := range arrivals {
			if to := r.OnHost(a.to.path); path == to && a.target != "" {
				return a.target, nil
			} else if a.from.path != "" && fspath.Within(path, to) {
				return os.Readlink(a.from.path + path[len(to):])
			}
		}
		return r.readLink(r.Shared, toRoot+path)
	}
}
