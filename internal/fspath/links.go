package fspath

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"sbx/internal/inputs"
)

// A Kind is what was found at a path.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	File        // anything that is not a directory or a link
	Dir
	Link
	// Unreachable is a path beneath a directory that the user cannot search.
	Unreachable
)

func kindOf(mode fs.FileMode) Kind {
	switch {
	case mode.IsDir():
		return Dir
	case mode&fs.ModeSymlink != 0:
		return Link
	}
	return File
}

// learned is in a Resolver, under a directory's path and a slash, if it has all of that directory's entries.
const learned = Unreachable + 1

// maxLinks is the kernel's limit on links in one path.
const maxLinks = 40

// A Resolver follows symbolic links, and looks at each path only once.
type Resolver map[string]Kind

func (r Resolver) Kind(path string) Kind {
	kind, ok := r[path]
	if ok && kind != learned {
		return kind
	}
	if dir := path[:strings.LastIndexByte(path, '/')+1]; len(dir) > 1 && dir != path && r[dir] == learned {
		r[path] = Absent
		return Absent
	}
	// Not os.Lstat, which allocates for each of the hundreds of paths that a policy looks at.
	var st syscall.Stat_t
	inputs.Note(path, inputs.Kind)
	err := syscall.Lstat(path, &st)
	for errors.Is(err, syscall.EINTR) {
		err = syscall.Lstat(path, &st)
	}
	switch {
	case err != nil && !IsAbsent(err):
		kind = Unreachable
	case err != nil:
	case st.Mode&syscall.S_IFMT == syscall.S_IFDIR:
		kind = Dir
	case st.Mode&syscall.S_IFMT == syscall.S_IFLNK:
		kind = Link
	default:
		kind = File
	}
	r[path] = kind
	return kind
}

// Learn takes in all the entries of a real directory, which saves a look at each name that is absent from it.
func (r Resolver) Learn(dir string, entries []Entry) {
	for _, e := range entries {
		r[Child(dir, e.Name)] = e.Kind
	}
	r[dir+"/"] = learned
}

// childIn is [Child], and makes no new string where path starts with the result, as it mostly does.
func childIn(path, dir, name string) string {
	dir = strings.TrimSuffix(dir, "/")
	if rest, ok := strings.CutPrefix(path, dir); ok && strings.HasPrefix(rest, "/") && strings.HasPrefix(rest[1:], name) {
		return path[:len(dir)+1+len(name)]
	}
	return dir + "/" + name
}

// Resolve returns where an absolute path leads, even if that does not exist,
// and the links that it crosses on the way.
func (r Resolver) Resolve(path string) (target string, links []string) {
	target = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			target = Parent(target)
			continue
		}
		next := childIn(path, target, name)
		if target != "/" && r.Kind(target) == Absent {
			r[next] = Absent
		}
		if r.Kind(next) == Link && len(links) < maxLinks {
			if dest, err := inputs.Readlink(next); err == nil {
				links = append(links, next)
				if filepath.IsAbs(dest) {
					target = "/"
				}
				rest = dest + "/" + rest
				continue
			}
		}
		target = next
	}
	return target, links
}

// Route returns the links that an absolute path crosses, and then where it leads.
func Route(path string) []string {
	target, links := Resolver{}.Resolve(path)
	return append(links, target)
}

// RealPath returns where an absolute path leads, even if that does not exist.
func RealPath(path string) string {
	target, _ := Resolver{}.Resolve(path)
	return target
}

// IsAbsent reports whether err says that there is nothing at a path.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// CrossesProc reports whether any step on the way to an absolute path lies in /proc.
// Such a path means something else in a sandbox, which has processes of its own.
func CrossesProc(path string) bool {
	seen := Resolver{}
	seen.Resolve(path)
	_, crossed := seen["/proc"]
	return crossed
}
