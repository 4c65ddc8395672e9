// Package layer says which directories a workspace has a private version of, and
// keeps those on disk. In a layer the command sees the host's files at their usual
// paths, and what it writes goes to the workspace's [Dir], which nothing outside uses.
//
// A policy's own rules are about the host's files. [Apply] adds the layers that a
// sandbox has been given, which depends on the host.
package layer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/profile"
)

// A Kind says what a Layer lies over.
type Kind uint8

// The kinds.
const (
	// Temp is over /tmp or /var/tmp.
	Temp Kind = iota
	// Cache is over a tool's store, or over an Own that the host has come to have too.
	Cache
	// Own is a directory that the host does not have.
	Own
	// Parent stays read-only, but each directory that the command makes in it is an Own.
	Parent
	// Output stands in for a Temp where nothing can be mounted. It has only what [rules.RuleSet.KeepsOutput] says.
	Output
)

// A Layer is one directory with a private version.
type Layer struct {
	Path string
	Kind Kind
	// Real are the paths in it that stay the host's own, with the access that the policy gives them.
	Real []string
	// Veiled are the paths in it that have no file yet, and at which one must not come into sight if it appears.
	Veiled []string
	// Masked are the hidden paths in it that do exist.
	Masked []string
	// Linked is set by [Layer.AsLinked]. Withheld are the Real paths that are hidden at its alias, where no rule about them would hold.
	Linked   bool
	Withheld []string
}

// Overlaid reports whether the host's files show through l.
func (l Layer) Overlaid() bool { return l.Kind == Temp || l.Kind == Cache }

// Covers reports whether a real path lies in l.
func (l Layer) Covers(path string) bool {
	return fspath.Within(path, l.Path) && !withinAny(path, l.Real) && (l.Kind != Parent || path != l.Path)
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return fspath.Within(path, dir) })
}

// Apply returns the policy as it holds in a sandbox that has the layers.
func Apply(policy *profile.Policy, layers []Layer) *profile.Policy {
	if len(layers) == 0 || layers[0].Kind == Output { // which comes alone, and which no tool is to count on
		return policy
	}
	applied, all := *policy, policy.Files.Rules.All()
	frozen := slices.Sorted(maps.Keys(policy.Files.Frozen.Present()))
	for _, l := range layers {
		if l.Linked {
			all = DirOf(policy.Places).withAlias(all, l)
		}
	}
	applied.Files.Rules = rules.NewRuleSet(all...)
	for _, l := range layers {
		grant := rules.Literal(rules.Builtin("the workspace's private layer", policy.Places.Tilde(l.Path)), l.Path)
		if l.Kind == Parent {
			grant.Glob, grant.Key = []string{"*"}, "a new directory, private to the workspace, in"
		}
		except := slices.Clip(l.Real)
		for _, path := range frozen { // a read-only copy stands there
			if l.Covers(path) {
				except = append(except, path)
			}
		}
		applied.Files.Rules.Add(&rules.FileRule{PathRule: grant, Effect: rules.GrantWrite, Except: except, Guard: rules.GuardNever, Layer: true})
		if l.Path == "/tmp" {
			// A JVM names a file there after its process number, and warns on its standard output if another sandbox's has the same.
			statistics := rules.Literal(rules.Builtin("the JVM's statistics", ""), l.Path)
			statistics.Glob = []string{"hsperfdata_*"}
			applied.Files.Rules.Add(&rules.FileRule{PathRule: statistics, Effect: rules.DenyWrite})
		}
	}
	return &applied
}

// ForAnswers is Apply for saying whether a write would succeed.
func ForAnswers(policy *profile.Policy, layers []Layer) *profile.Policy {
	applied := *Apply(policy, layers)
	applied.Files.KeepsOutput = len(layers) > 0 && layers[0].Kind == Output
	return &applied
}

// Points adds to a policy's points those at which an overlay begins or ends.
func Points(policy *profile.Policy, points []fsplan.Point, layers []Layer) []fsplan.Point {
	points, fs, dir := slices.Clone(points), fspath.Resolver{}, DirOf(policy.Places)
	add := func(p fsplan.Point) {
		i, found := slices.BinarySearchFunc(points, p.Path, func(p fsplan.Point, path string) int { return fspath.Compare(p.Path, path) })
		if !found {
			points = slices.Insert(points, i, p)
		} else if p.Layer {
			points[i] = p
		}
	}
	for _, l := range layers {
		if !l.Overlaid() {
			continue
		}
		top := fsplan.Point{Path: l.Path, Kind: fspath.Dir, Access: rules.Writable, Setup: fsplan.SetupPrivate, Layer: true}
		if l.Linked {
			top.Source = dir.Of(l.Path)
			for _, p := range dir.aliasPoints(l, fs) {
				add(p)
			}
		}
		add(top)
		for _, path := range l.Real {
			add(fsplan.Point{Path: path, Kind: fs.Kind(path), Access: policy.Files.Rules.Access(path)})
		}
		// An agent's own tools are sent to the directory itself, and the model then uses that path in commands too.
		if own := dir.Of(l.Path); l.Kind == Temp && policy.Files.Rules.Access(own) == rules.Hidden {
			add(fsplan.Point{Path: own, Kind: fspath.Link, Target: l.Path})
		}
	}
	return points
}

// A Dir holds a workspace's layers, each in a subdirectory that is named after its path.
// No command can see it: it would otherwise choose what sbx mounts.
type Dir struct{ Path, Home string }

// DirName holds every workspace's Dir and record, beside their caches. It ends in the version of that format.
const DirName = "layers-1"

// DirOf returns the workspace's Dir, which may not exist.
func DirOf(places profile.Places) Dir {
	return Dir{filepath.Join(fspath.Parent(places.Cache), DirName, places.WorkspaceID()), places.Home}
}

const homeMark = "HOME"

// Name returns the name of the layer at path, such as "var+tmp" or "HOME+.cache".
func (d Dir) Name(path string) string {
	if d.Home != "/" && fspath.Within(path, d.Home) {
		path = "/" + homeMark + path[len(d.Home):]
	}
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(path[1:], "%", "%25"), "+", "%2B"), "/", "+")
}

// PathOf is the reverse of [Dir.Name].
func (d Dir) PathOf(name string) string {
	path := strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(name, "+", "/"), "%2B", "+"), "%25", "%")
	if rest, ok := strings.CutPrefix(path, homeMark+"/"); ok {
		return filepath.Join(d.Home, rest)
	}
	return filepath.Join("/", path)
}

// Of returns the directory with the files of the layer at path.
func (d Dir) Of(path string) string { return fspath.Child(d.Path, d.Name(path)) }

// Paths returns the paths that the workspace has something for.
func (d Dir) Paths() (paths []string) {
	entries, _ := fspath.ReadDir(d.Path) // there are none before the first run
	for _, e := range entries {
		if e.IsDir() && !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, d.PathOf(e.Name()))
		}
	}
	return paths
}

// Find returns where the workspace's own version of path is. It fails unless a command has left one, with no link on the way.
func (d Dir) Find(path string) (own string, err error) {
	for _, top := range slices.Backward(d.Paths()) {
		if !fspath.Within(path, top) {
			continue
		}
		own = d.Of(top) + path[len(top):]
		if d.Borrows(top, path) {
			break
		} else if !IsDirect(own) {
			return "", fmt.Errorf("%s: %w", path, ErrLink)
		}
		// An overlay notes a removed file with a device.
		if info, err := inputs.Lstat(own); err == nil && info.Mode()&os.ModeDevice == 0 && (!fspath.Exists(d.Alias(top)) || !StandsIn(own, path)) {
			return own, nil
		}
	}
	return "", fmt.Errorf("no command in this workspace has left anything at %s", path)
}

// ErrLink means that a path in a [Dir] is not direct.
var ErrLink = errors.New("a command has left a link there, or in place of a parent")

// IsDirect reports whether a path in a [Dir] crosses no link. Outside the sandbox, a command's link could lead to any file.
func IsDirect(own string) bool { return len(fspath.Route(own)) == 1 }
