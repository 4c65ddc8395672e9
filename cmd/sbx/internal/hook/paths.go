package hook

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"sbx/internal/fspath"
	"sbx/internal/permit"
)

// An agent ignores a parameter that it does not know, so each is read only where it counts.

// shellDir returns the directory that a command is to start in.
func (a Agent) shellDir(e *Event) string {
	var dir string
	switch a {
	case Gemini:
		dir = e.Input.Text("dir_path")
	case Cursor:
		dir = e.Input.Text("working_directory")
	}
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(e.Dir, dir)
}

// searchDirs returns where a search or a listing may start.
func (a Agent) searchDirs(in permit.Input) []string {
	dirs := []string{in.Text("path")}
	switch a {
	case Gemini:
		dirs = append(dirs, cmp.Or(in.Text("dir_path"), "."))
	case Cursor:
		dirs = append(dirs, in.Text("target_directory"), in.Text("file_path"))
	}
	if dirs = nonEmpty(dirs...); len(dirs) == 0 {
		return []string{"."}
	}
	return dirs
}

func nonEmpty(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// searchRoot returns the directory that holds all that a glob can match.
func searchRoot(dir, pattern string) string {
	if wild := strings.IndexAny(pattern, "*?[{("); wild >= 0 {
		ups := strings.Count(pattern[wild:], "..")
		pattern = pattern[:strings.LastIndexByte(pattern[:wild], '/')+1] + strings.Repeat("../", ups)
	}
	if filepath.IsAbs(pattern) || strings.HasPrefix(pattern, "~/") {
		return pattern
	}
	return dir + "/" + pattern
}

// meanings returns all that the agent may take the paths for. It tidies them after the hook has seen them.
func (a Agent) meanings(e *Event, given []string) (paths []string, err error) {
	for _, path := range given {
		more := []string{path, cmp.Or(norm.NFC.String(strings.TrimFunc(path, isJavaScriptSpace)), ".")}
		if a == Gemini {
			if more, err = geminiPaths(e, path); err != nil {
				return nil, err
			}
		}
		paths = append(paths, more...)
	}
	return slices.Compact(paths), nil
}

// geminiPaths returns what Gemini CLI may take a path for. It drops a leading
// "@", gives "~" no meaning, and decodes %XX, again after following links.
func geminiPaths(e *Event, given string) ([]string, error) {
	const most = 16
	var paths []string
	add := func(path string) {
		if !filepath.IsAbs(path) {
			path = e.Dir + "/" + path
		}
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	add(given)
	if rest, ok := strings.CutPrefix(given, "@"); ok {
		add(strings.TrimLeft(rest, `/\`))
	}
	for i := 0; i < len(paths); i++ {
		if i == most {
			return nil, errors.New("the path is percent-encoded too many times")
		}
		clean := filepath.Clean(paths[i])
		for _, path := range []string{clean, fspath.RealPath(clean)} {
			if decoded, err := url.PathUnescape(path); err == nil && decoded != path {
				add(decoded)
			}
		}
	}
	exists := func(path string) bool { _, err := os.Stat(filepath.Clean(path)); return err == nil }
	// It would edit a file of that name in any directory.
	if e.Tool == "replace" && e.Input.Text("old_string") != "" && !filepath.IsAbs(given) && !slices.ContainsFunc(paths, exists) {
		return nil, fmt.Errorf("there is no %s: give the file's absolute path", paths[0])
	}
	return paths, nil
}
