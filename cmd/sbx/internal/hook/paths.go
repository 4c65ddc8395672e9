package hook

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/permit"

	"golang.org/x/text/unicode/norm"
)

// given returns the values of the tool's params and of some more, without those that are empty.
func (e *Event) given(more ...string) (values []string) {
	for _, name := range slices.Concat(more, e.known.params) {
		var value any
		_ = json.Unmarshal(e.Input[name], &value) // it was parsed as part of the input
		values = append(values, e.known.texts(value)...)
	}
	return values
}

// texts returns the strings in a parameter's value: itself, its items, and the tool's params in an object.
func (t tool) texts(value any) (found []string) {
	switch v := value.(type) {
	case string:
		if v != "" {
			found = []string{v}
		}
		// Some agents repair a list that a model has sent as text.
		if s := strings.TrimSpace(v); s != "" && strings.Contains("[{", s[:1]) && json.Unmarshal([]byte(s), &value) == nil {
			found = append(found, t.texts(value)...)
		}
	case []any:
		for _, item := range v {
			found = append(found, t.texts(item)...)
		}
	case map[string]any:
		for _, name := range t.params {
			found = append(found, t.texts(v[name])...)
		}
	}
	return found
}

// withPaths returns the input of a file tool with what move makes of each path.
func (e *Event) withPaths(move func(path string) string) permit.Input {
	if kind := (permit.Call{Tool: e.known.as}).Kind(); kind != permit.Read && kind != permit.Edit {
		return e.Input
	} else if e.known.patches {
		return replaced(e.Input, e.known.params, func(patch string) string { return movedPatch(patch, move) })
	}
	return replaced(e.Input, append([]string{permit.MainField(e.known.as), "path"}, e.known.params...), move)
}

// replaced returns a copy of in with what change makes of the strings in the named parameters, at any depth.
func replaced(in permit.Input, names []string, change func(string) string) permit.Input {
	var replace func(value json.RawMessage) json.RawMessage
	replace = func(value json.RawMessage) json.RawMessage {
		var text string
		var items []json.RawMessage
		var members permit.Input
		switch {
		case json.Unmarshal(value, &text) == nil && text != "":
			return json.RawMessage(encode(change(text)))
		case json.Unmarshal(value, &items) == nil && items != nil:
			for i, item := range items {
				items[i] = replace(item)
			}
			return json.RawMessage(encode(items))
		case json.Unmarshal(value, &members) == nil && members != nil:
			return json.RawMessage(encode(replaced(members, names, change)))
		}
		return value
	}
	in = maps.Clone(in)
	for name, value := range in {
		if slices.Contains(names, name) {
			in[name] = replace(value)
		}
	}
	return in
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

// trimmed is the meanings of a path to Claude Code, and to the agents that follow it.
func trimmed(_ *Event, path string) ([]string, error) {
	return []string{path, cmp.Or(norm.NFC.String(strings.TrimFunc(path, isJavaScriptSpace)), ".")}, nil
}

// resolved is the meanings of a path to an agent that may trim it, take it for a file: URL, give "~"
// no meaning, and drop "dir/.." before it follows links, as the path functions of Node.js and Go do.
func resolved(e *Event, given string) (paths []string, err error) {
	for _, path := range slices.Compact([]string{given, strings.TrimFunc(given, isJavaScriptSpace)}) {
		if u, err := url.Parse(path); err == nil && u.Scheme == "file" {
			paths = append(paths, filepath.Clean(u.Path))
		} else if path == "~" || strings.HasPrefix(path, "~/") {
			paths = append(paths, "~"+filepath.Clean("/"+path[1:]))
		}
		paths = append(paths, cmp.Or(path, "."), fspath.Absolute(e.Dir, path))
	}
	return paths, nil
}

// respelt is [resolved] for an agent that tries other spellings of a path too.
func respelt(spellings func(path string) []string) func(*Event, string) ([]string, error) {
	return func(e *Event, given string) ([]string, error) {
		return readings(e, resolved, slices.Compact(append([]string{given}, spellings(given)...)))
	}
}
