// Package vetted keeps commands from redirecting a path that the hook has let an agent's own tool open.
//
// Such a tool runs outside the sandbox, and opens its path some time after the hook has judged it. A command
// that is running could put a link in the way. So the hook records the path before it judges, and the gate
// refuses a link or a move that would lead a recorded path to where the tool must not go. No agent need say
// when its tool has finished: every other change goes ahead, so a record can outlast the call.
package vetted

import (
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// A Path is one that a tool reads or edits.
type Path struct {
	// Name is absolute. It keeps its "..", whose meaning depends on the links before it.
	Name  string
	Edits bool
}

// steps yields each place that a look-up of name passes if it meets no link, and what is then left of name.
func steps(name string) iter.Seq2[string, string] {
	return func(yield func(at, rest string) bool) {
		for at, rest := "/", name; rest != ""; {
			var component string
			if component, rest, _ = strings.Cut(rest, "/"); component == "" || component == "." {
				continue
			} else if at = filepath.Join(at, component); !yield(at, rest) {
				return
			}
		}
	}
}

// Climbs reports whether p may have a ".." in it.
func (p Path) Climbs() bool { return strings.Contains(p.Name, "/..") }

// After returns what is left of p each time that it passes the real path place.
func (p Path) After(place string) (rests []string) {
	if !p.Climbs() && !strings.Contains(p.Name, filepath.Base(place)) { // most paths, and at little cost
		return nil
	}
	for at, rest := range steps(p.Name) {
		if at == place {
			rests = append(rests, rest)
		}
	}
	return rests
}

// A Follower finds all the ways that a path can go while no link or directory arrives on any of them.
type Follower struct {
	Rules    *rules.RuleSet
	Readlink func(path string) (string, error)
	// Closes, if set, reports whether a path cannot be edited although the rules would let it.
	Closes func(path string) bool
}

// A Misled says where a tool could be led that it must not go.
type Misled struct{ From, To string }

func (m *Misled) Error() string { return "a link would lead " + m.From + " to " + m.To }

// maxWays is more than the kernel follows links in one path.
const maxWays = 64

// A way is one spelling of a path. It is steered if a command's link, or move, has had a say in where it ends.
type way struct {
	name    string
	steered bool
}

// Follow returns p, and what it becomes at each link. A link that a command can change is also taken for the
// directory that could replace it. The error is a [*Misled]. Where p itself ends is judged only if it is steered.
func (f Follower) Follow(p Path, steered bool) (all []Path, err error) {
	ways := []way{{p.Name, steered}}
	for i := 0; i < len(ways); i++ {
		more, end, open := f.walk(ways[i], p.Edits)
		if !open || i == maxWays {
			return nil, &Misled{From: filepath.Clean(p.Name), To: end}
		}
		all = append(all, Path{ways[i].name, p.Edits})
		for _, w := range more {
			if !slices.Contains(ways, w) {
				ways = append(ways, w)
			}
		}
	}
	return all, nil
}

// walk returns the ways that branch off w, where it has got to, and whether a tool may go there.
func (f Follower) walk(w way, edits bool) (branches []way, end string, open bool) {
	end, replaced := "/", ""
	for at, rest := range steps(w.name) {
		// Outside, /proc is the agent's, and a layer is a directory in another place, with other parents.
		leavesLayer := len(at) < len(end) && f.Rules.Layered(end) && !f.Rules.Layered(at)
		if end = at; at == "/proc" || leavesLayer && w.steered {
			return branches, end, !w.steered
		} else if replaced != "" && fspath.Within(at, replaced) {
			continue
		}
		target, err := f.Readlink(at)
		if errors.Is(err, syscall.EINVAL) || fspath.IsAbsent(err) {
			continue
		}
		changeable := f.Rules.Access(at) == rules.Writable
		if err != nil && changeable { // closed, or too deep: there may be any link
			return nil, end, false
		} else if err != nil {
			continue
		} else if !filepath.IsAbs(target) {
			target = fspath.Child(fspath.Parent(at), target)
		}
		branches = append(branches, way{strings.TrimSuffix(target+"/"+rest, "/"), w.steered || changeable})
		if replaced = at; !changeable {
			return branches, end, true
		}
	}
	return branches, end, !w.steered || f.admits(end, edits)
}

func (f Follower) admits(path string, edits bool) bool {
	access := f.Rules.Access(path)
	if !edits || path == "/dev/null" {
		return access != rules.Hidden
	}
	// By way of a link, a tool would write the host's file and not a layer's.
	return access == rules.Writable && !f.Rules.Layered(path) && (f.Closes == nil || !f.Closes(path))
}
