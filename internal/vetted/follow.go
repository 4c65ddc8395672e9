// Package vetted keeps commands from redirecting a path that the hook has let an agent's own tool open.
//
// Such a tool runs outside the sandbox, and opens its path some time after the hook has judged it. A command
// that is running could put a link in the way. So the hook records the path before it judges, and the gate
// refuses a link or a move that would lead a recorded path to where the tool must not go. Every other change
// goes ahead, so a record can outlast its call. All paths here are the host's, as the tool finds them.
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
	Name string
	// Editor is "" if the tool only reads.
	Editor Editor
}

// An Editor stands for the series of calls that an edit is part of. It has no "/" in it.
type Editor string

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

func climbs(name string) bool { return strings.Contains(name+"/", "/../") }

// tidy drops what has no bearing on where a name leads, unless it climbs.
func tidy(name string) string {
	if climbs(name) {
		return name
	}
	return filepath.Clean(name)
}

// after returns what is left of p each time that it passes the real path place.
func (p Path) after(place string) (rests []string) {
	if !climbs(p.Name) && !fspath.Within(p.Name, place) || !strings.Contains(p.Name, filepath.Base(place)) { // most paths, and at little cost
		return nil
	}
	for at, rest := range steps(p.Name) {
		if at == place {
			rests = append(rests, rest)
		}
	}
	return rests
}

// A Move takes what is at From to To. From is "" for a new link.
type Move struct{ From, To string }

// A Start is a path to follow.
type Start struct {
	Path
	// steered is set if a command has chosen where it ends, so that this has to be judged.
	steered bool
}

// Affected returns the paths that the moves could lead elsewhere.
func Affected(paths []Path, moves []Move) (starts []Start) {
	for _, p := range paths {
		for _, m := range moves {
			if p.after(m.To) != nil {
				starts = append(starts, Start{Path: p})
			}
			if m.From == "" {
				continue
			}
			// A look-up that has entered a directory goes along with it. The file is the same, unless it climbs out again.
			for _, rest := range p.after(m.From) {
				if name := m.To + "/" + rest; rest != "" {
					starts = append(starts, Start{Path{tidy(name), p.Editor}, climbs(name)})
				}
			}
		}
	}
	return starts
}

// A Follower finds all the ways that a path can go while no link or directory arrives on any of them.
type Follower struct {
	Rules *rules.RuleSet
	// Layers is the directory of the workspace's layers, or "".
	Layers   string
	Readlink func(path string) (string, error)
	// Closes, if set, reports whether a path cannot be edited although the rules would let it.
	Closes func(path string) bool
}

// A Misled says where a tool could be led that it must not go.
type Misled struct{ To string }

func (m *Misled) Error() string { return "a link leads to " + m.To }

// maxWays is more than the kernel follows links in one path.
const maxWays = 64

// Follow returns a path, and what it becomes at each link. A link that a command can change is also
// taken for the directory that could replace it. The error is a [*Misled].
func (f Follower) Follow(start Start) (all []Path, err error) {
	ways := []Start{start}
	for i := 0; i < len(ways); i++ {
		more, end, open := f.walk(ways[i])
		if !open || i == maxWays {
			return nil, &Misled{end}
		}
		all = append(all, ways[i].Path)
		for _, w := range more {
			if !slices.Contains(ways, w) {
				ways = append(ways, w)
			}
		}
	}
	return all, nil
}

// walk returns the ways that branch off w, where it has got to, and whether a tool may go there.
func (f Follower) walk(w Start) (branches []Start, end string, open bool) {
	end, replaced := "/", ""
	for at, rest := range steps(w.Name) {
		if end = at; at == "/proc" { // where "self" is the agent
			return branches, end, !w.steered
		} else if replaced != "" && fspath.Within(at, replaced) {
			continue
		}
		target, err := f.Readlink(at)
		if errors.Is(err, syscall.EINVAL) || fspath.IsAbsent(err) {
			continue
		}
		changeable := f.isWritable(at)
		switch {
		case err != nil && changeable: // closed, or too deep: there may be any link
			return nil, end, false
		case err != nil:
			continue
		case w.steered && !changeable && f.Rules.Access(at) == rules.Hidden: // even its target is not to be told
			return nil, end, false
		case !filepath.IsAbs(target):
			target = fspath.Child(fspath.Parent(at), target)
		}
		branches = append(branches, Start{Path{tidy(strings.TrimSuffix(target+"/"+rest, "/")), w.Editor}, w.steered || changeable})
		if replaced = at; !changeable {
			return branches, end, true
		}
	}
	return branches, end, !w.steered || f.admits(end, w.Editor != "")
}

// isWritable reports whether a command can change the host's file. What it writes in a layered place, or in /dev, is another.
func (f Follower) isWritable(path string) bool {
	if inLayers, ok := strings.CutPrefix(path, f.Layers+"/"); ok && f.Layers != "" {
		return inLayers[0] != '.' && strings.Contains(inLayers, "/") // the rest is sbx's own
	}
	return f.Rules.Access(path) == rules.Writable && !f.Rules.Layered(path) && !fspath.Within(path, "/dev")
}

func (f Follower) admits(path string, edits bool) bool {
	if edits && path != "/dev/null" {
		return f.isWritable(path) && (f.Closes == nil || !f.Closes(path))
	}
	return f.isWritable(path) || f.Rules.Access(path) != rules.Hidden
}
