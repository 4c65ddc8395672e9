// Package view shows, outside the sandbox, the files that a command would find in the workspace's layers.
package view

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/profile"
)

// A View holds the layers that a sandbox would have on this host, until it is closed.
type View struct {
	// policy is about the host's files: it lacks the layers.
	policy *profile.Policy
	layers []layer.Layer
	dir    layer.Dir
	// mounts has a path that leads to each overlay's mount, by the layer's own.
	mounts map[string]string
	// outputOnly is set with the Landlock back end, whose one layer has only what [rules.RuleSet.KeepsOutput] says.
	outputOnly bool
	// AskedForOwn is set if the path that it was opened for is in dir.
	AskedForOwn bool
	// Close lets go of the mounts.
	Close func()
}

// open returns nil unless path is in a layer that use accepts. It asks for no mount if none could be.
func open(policy *profile.Policy, env profile.Environ, path string, use func(layer.Layer) bool) *View {
	v := &View{policy: policy, dir: layer.DirOf(policy.Places), layers: possible(policy, env)}
	v.AskedForOwn = fspath.Within(v.absolute(path), v.dir.Path)
	route := fspath.Route(v.absolute(path))
	for i := range route {
		route[i] = v.unalias(route[i])
	}
	isOutput := policy.Files.Rules.KeepsOutput(route[len(route)-1])
	concerned := func() bool {
		v.layers = slices.DeleteFunc(v.layers, func(l layer.Layer) bool { return !use(l) })
		return slices.ContainsFunc(v.layers, func(l layer.Layer) bool { return slices.ContainsFunc(route, l.Covers) })
	}
	if !concerned() && !isOutput {
		return nil
	}
	if v.layers, v.mounts, v.outputOnly, v.Close = mount(policy, env); v.outputOnly && isOutput {
		v.layers = []layer.Layer{{Path: rules.Tmp, Kind: layer.Output}}
	}
	if !concerned() {
		v.Close()
		return nil
	}
	return v
}

// Policy returns the policy as it holds for a command's write to path.
func Policy(policy *profile.Policy, env profile.Environ, path string) *profile.Policy {
	v := open(policy, env, path, func(layer.Layer) bool { return true })
	if v == nil {
		return policy
	}
	v.Close()
	return layer.ForAnswers(policy, v.layers)
}

// ForTool returns the View for a call of an agent's own tool, or nil if no layer concerns that. Such a tool
// reads every layer, but edits only the temporary ones: elsewhere the person would mean the real file.
func ForTool(policy *profile.Policy, env profile.Environ, call permit.Call) *View {
	kind := call.Kind()
	if kind != permit.Read && kind != permit.Edit || call.Subject == "" {
		return nil
	}
	return open(policy, env, call.Subject, func(l layer.Layer) bool { return kind == permit.Read || l.Kind == layer.Temp })
}

func (v *View) absolute(path string) string {
	return fspath.Absolute(v.policy.Places.Dir, fspath.ExpandHome(path, v.policy.Places.Home))
}

// unalias turns the path of a file in the workspace's directory into the one that commands know it by.
func (v *View) unalias(path string) string {
	if fspath.Within(path, v.dir.Path) {
		path = layer.Unalias(path)
	}
	if fspath.Within(path, v.dir.Path) && path != v.dir.Path {
		name, rest, _ := strings.Cut(path[len(v.dir.Path)+1:], "/")
		if known := filepath.Join(v.dir.PathOf(name), rest); !strings.HasPrefix(name, ".") && v.top(known) != "" {
			return known
		}
	}
	return path
}

// top returns where the layer that holds path is mounted, or "".
func (v *View) top(path string) string {
	if v.outputOnly && !v.policy.Files.Rules.KeepsOutput(path) {
		return ""
	}
	for _, l := range v.layers {
		if l.Covers(path) && l.Kind == layer.Parent {
			name, _, _ := strings.Cut(path[len(l.Path)+1:], "/")
			return fspath.Child(l.Path, name)
		} else if l.Covers(path) {
			return l.Path
		}
	}
	return ""
}

// inside returns a path that leads to what a command finds at path, whose parents are no links.
func (v *View) inside(path string) string {
	top := v.top(path)
	if top == "" || v.dir.Borrows(top, path) {
		return path
	} else if mount, ok := v.mounts[top]; ok {
		return mount + "/." + path[len(top):]
	}
	own := v.dir.Of(top) + path[len(top):]
	if v.outputOnly {
		if info, err := os.Lstat(own); err != nil || !info.Mode().IsRegular() {
			return path
		}
	}
	return own
}

// Follow returns where a tool's path leads for a command, and the policy to judge the call by.
//
// A judge follows the host's links, so the layers' grants could let a write through to the host's file.
// They count only for an edit in a layer, which must then be made at the [View.Own] path.
func (v *View) Follow(call permit.Call) (path string, policy *profile.Policy, err error) {
	if path, err = v.resolve(call.Subject); err != nil {
		return "", nil, fmt.Errorf("cannot tell where %s leads: %w", call.Subject, err)
	} else if call.Kind() == permit.Edit && v.top(path) != "" {
		return path, layer.Apply(v.policy, v.layers), nil
	}
	return path, v.policy, nil
}

// resolve follows every link in a path, also those that a command has made.
func (v *View) resolve(path string) (string, error) {
	const maxLinks = 40 // as in the kernel
	at := "/"
	for rest, links := v.absolute(path), 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := v.unalias(filepath.Join(at, name))
		target, err := os.Readlink(v.inside(next))
		switch {
		case errors.Is(err, syscall.EINVAL) || fspath.IsAbsent(err):
			at = next
			continue
		case err != nil:
			return "", errors.Unwrap(err) // without the mount's path
		case links == maxLinks:
			return "", syscall.ELOOP
		case filepath.IsAbs(target):
			at = "/"
		}
		rest, links = target+"/"+rest, links+1
	}
	return at, nil
}

// Own returns the path of the workspace's own version of a resolved path, or "" if no layer holds that.
// exists reports whether a command has made it.
func (v *View) Own(path string) (own string, exists bool) {
	top := v.top(path)
	if top == "" {
		return "", false
	}
	own = v.dir.Of(top) + path[len(top):]
	return own, (!v.outputOnly || v.inside(path) == own) && fspath.Exists(v.inside(path)) && layer.IsDirect(own) && fspath.Exists(own) && !v.standsIn(own, path)
}

// standsIn reports whether a tool can as well be left with the host's file. One that has asked for the workspace's own is about to edit that.
func (v *View) standsIn(own, path string) bool {
	return !v.AskedForOwn && slices.ContainsFunc(v.layers, func(l layer.Layer) bool { return l.Linked && l.Covers(path) }) && layer.StandsIn(own, path)
}

// IsTemp reports whether a resolved path is in one of the layers that an agent's tools can edit.
func (v *View) IsTemp(path string) bool {
	return slices.ContainsFunc(v.layers, func(l layer.Layer) bool { return l.Kind == layer.Temp && l.Covers(path) })
}

// Removed reports whether the host has something at a resolved path that a command would not find.
func (v *View) Removed(path string) bool {
	return fspath.Exists(path) && !fspath.Exists(v.inside(path))
}

// Ready lets a program write to the [View.Own] path of a file in a temporary directory. With keep, the host's content is copied there.
func (v *View) Ready(path string, keep bool) error {
	top := v.top(path)
	if v.dir.Borrows(top, path) {
		if err := copyUp(v.dir, top, path); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(cmp.Or(v.mounts[top], v.dir.Of(top)))
	if err != nil {
		return err
	}
	defer root.Close()
	name := "." + path[len(top):]
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	// Any change has the kernel copy up, and the time can be set to what it is.
	changed := filepath.Dir(name)
	if keep && fspath.Exists(v.inside(path)) {
		changed = name
	}
	info, err := root.Stat(changed)
	if err == nil {
		err = root.Chtimes(changed, info.ModTime(), info.ModTime())
	}
	if err != nil {
		return err
	}
	// An overlay notes a removed file with a device.
	own, _ := v.Own(path)
	if !layer.IsDirect(own) {
		return errors.New("a link leads elsewhere")
	} else if info, err := os.Lstat(own); err == nil && info.Mode()&fs.ModeDevice != 0 {
		return os.Remove(own)
	}
	return nil
}
