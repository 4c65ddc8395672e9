package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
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
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", nil
}
