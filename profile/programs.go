package profile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
)

// Tamperable reports whether a sandboxed command could change what an absolute
// path leads to. Nothing of the kind may be run outside the sandbox.
func (p *Policy) Tamperable(path string) bool {
	if p.Files.Disabled || !p.Plantable(path) {
		return false // with no file rules, no place is safer than another
	}
	return !fspath.Within(path, p.Places.Workspace) || fspath.RealPath(path) != path || p.CheckWrite(path).Allowed()
}

// SafePath returns env with only those directories in $PATH that no sandboxed command can write.
func (p *Policy) SafePath(env Environ) Environ {
	dirs := slices.DeleteFunc(filepath.SplitList(env.Get("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || p.Tamperable(filepath.Clean(dir))
	})
	if len(dirs) == 0 {
		dirs = []string{"/usr/bin", "/bin"} // an empty $PATH is the current directory
	}
	return env.With(strings.Join(dirs, ":"), "PATH")
}

// FindProgram returns what name runs under env, which is a result of SafePath,
// or "" if it finds nothing. It fails if a sandboxed command could have written the program.
func (p *Policy) FindProgram(env Environ, name string) (string, error) {
	dirs := filepath.SplitList(env.Get("PATH"))
	if filepath.IsAbs(name) {
		dirs = []string{""}
	} else if strings.Contains(name, "/") {
		dirs = []string{p.Places.Dir}
	}
	for _, dir := range dirs {
		path := name
		if dir != "" {
			path = dir + "/" + strings.TrimPrefix(name, "./") // not Join, which would drop "link/.."
		}
		if p.Tamperable(path) {
			return "", fmt.Errorf("a sandboxed command could have written %s", path)
		}
		if info, err := inputs.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", nil
}

// An Environ is a list of NAME=value pairs, in which the last of a name counts.
type Environ []string

// Lookup returns a variable's value and whether it is set.
func (e Environ) Lookup(name string) (string, bool) {
	consult(name)
	for _, pair := range slices.Backward(e) {
		if rest, ok := strings.CutPrefix(pair, name); ok && (rest == "" || rest[0] == '=') {
			return strings.TrimPrefix(rest, "="), true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func (e Environ) Get(name string) string {
	v, _ := e.Lookup(name)
	return v
}

// Without returns a copy of e that lacks the named variables.
func (e Environ) Without(names ...string) Environ {
	consult(names...)
	return slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		k, _, _ := strings.Cut(pair, "=")
		return slices.Contains(names, k)
	})
}

// With returns a copy of e in which each of the names has the value.
func (e Environ) With(value string, names ...string) Environ {
	e = e.Without(names...)
	for _, name := range names {
		e = append(e, name+"="+value)
	}
	return e
}

// dir returns the variable if it holds an absolute path, or else the fallback.
func (e Environ) dir(name, fallback string) string {
	if v := e.Get(name); filepath.IsAbs(v) {
		return filepath.Clean(v)
	}
	return fallback
}

// consulted has every name that this process has looked up, set or removed, in any Environ.
var consulted struct {
	sync.Mutex
	names map[string]bool
}

func consult(names ...string) {
	consulted.Lock()
	defer consulted.Unlock()
	if consulted.names == nil {
		consulted.names = make(map[string]bool, 128)
	}
	for _, name := range names {
		consulted.names[name] = true
	}
}

// Agrees reports whether e and other differ only in variables that this process has never named.
// Then whatever it has worked out from one, by name, holds for the other.
func (e Environ) Agrees(other Environ) bool {
	if slices.Equal(e, other) {
		return true
	}
	consulted.Lock()
	defer consulted.Unlock()
	named := func(env Environ) Environ {
		return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
			name, _, _ := strings.Cut(pair, "=")
			return !consulted.names[name]
		})
	}
	return slices.Equal(named(e), named(other))
}
