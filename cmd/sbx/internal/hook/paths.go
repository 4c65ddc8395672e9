package hook

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// given returns the values of the tool's params and of some more, without those that are empty.
func (e *Event) given(more ...string) (values []string) {
	for _, name := range slices.Concat(more, e.known.params) {
		if value := e.Input.Text(name); value != "" {
			values = append(values, value)
		}
	}
	return values
}

// shellDir returns the directory that a command is to start in.
func (e *Event) shellDir() string {
	dir := cmp.Or(e.given()...)
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(e.Dir, dir)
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

// readings returns all that the agent may take the paths for.
func readings(e *Event, meanings func(*Event, string) ([]string, error), given []string) (paths []string, err error) {
	if meanings == nil {
		meanings = trimmed
	}
	for _, path := range given {
		more, err := meanings(e, path)
		if err != nil {
			return nil, err
		}
		paths = append(paths, more...)
	}
	return slices.Compact(paths), nil
}

// trimmed is the meanings of a path to Claude Code, and to an agent of which no more is known.
func trimmed(_ *Event, path string) ([]string, error) {
	return []string{path, cmp.Or(norm.NFC.String(strings.TrimFunc(path, isJavaScriptSpace)), ".")}, nil
}
