package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/text"
)

const template = `// What commands under sbx may do in this project. With no entries, they can write
// only here, read everything but credentials, and reach no host.
//
// Entries that open something count only after "sbx trust".
// "sbx config" shows the result, and "sbx why" explains one decision.
{
  "sandbox": {
    "presets": [
%s    ],
    "network": {
      // Such as "example.com", "*.example.com" or "localhost:5432".
      "allowedDomains": [],
    },
    "filesystem": {
      // Relative to this directory, or starting with "~/" or "/". Globs work.
      "allowWrite": [],
      "denyWrite": [],
      // Such as ".env" or "**/*.pem".
      "denyRead": [%s],
    },
  },
}
`

// WriteProjectFile creates a commented [ProjectFile] that turns on the named
// presets and those for the workspace's toolchains, and hides some files. It returns the presets that are on.
func WriteProjectFile(workspace string, named []string, hidden ...string) (path string, on []string, err error) {
	for _, name := range named {
		if _, err := readPreset(name); err != nil {
			return "", nil, invalid(Rule{Key: "--preset", Text: name}, err, presetHint(name))
		}
	}
	presets, err := Presets()
	if err != nil {
		return "", nil, err
	}
	var lines strings.Builder
	for _, preset := range presets {
		off := "// "
		if slices.Contains(named, preset.Name) || preset.fits(workspace) {
			on, off = append(on, preset.Name), ""
		}
		fmt.Fprintf(&lines, "      %-20s // %s\n", fmt.Sprintf("%s%q,", off, preset.Name), preset.Description)
	}

	var quoted []string
	for _, name := range hidden {
		quoted = append(quoted, strconv.Quote("./"+name))
	}

	path = filepath.Join(workspace, ProjectFile)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	switch {
	case errors.Is(err, fs.ErrExist) && fspath.IsEmptyDir(path):
		return "", nil, &Error{fmt.Errorf("a sandbox holds the name %s", path), "let the commands under `sbx run` here end; if none is running, remove the empty directory"}
	case errors.Is(err, fs.ErrExist):
		return "", nil, &Error{fmt.Errorf("%s exists already", path), "edit it, or remove it to start again"}
	case err != nil:
		return "", nil, err
	}
	_, err = fmt.Fprintf(f, template, &lines, strings.Join(quoted, ", "))
	if err := errors.Join(err, f.Close()); err != nil {
		return "", nil, errors.Join(err, os.Remove(path)) // half a file would stop every run
	}
	return path, on, nil
}

// fits looks for a marker in the workspace and, for projects of several parts, one level down.
func (p Preset) fits(workspace string) bool {
	return slices.ContainsFunc(p.Markers, func(marker string) bool {
		top, _ := fs.Glob(os.DirFS(workspace), marker) // the patterns are valid
		below, _ := fs.Glob(os.DirFS(workspace), "[^.]*/"+marker)
		return len(top)+len(below) > 0
	})
}

// EnvFiles returns the workspace's files such as .env, at its top and one level down, that are no samples.
// It leaves out a name that would need quoting, or read as a glob.
func EnvFiles(workspace string) (names []string) {
	for _, glob := range []string{".env", ".env.*", "[^.]*/.env", "[^.]*/.env.*"} {
		found, _ := fs.Glob(os.DirFS(workspace), glob) // the patterns are valid
		for _, name := range found {
			info, err := os.Lstat(filepath.Join(workspace, name))
			isSample := slices.Contains([]string{".example", ".sample", ".template", ".dist", ".defaults"}, filepath.Ext(name))
			if err == nil && info.Mode().IsRegular() && !isSample && text.Escape(name) == name && !strings.ContainsAny(name, `*?[{\`) {
				names = append(names, name)
			}
		}
	}
	return names
}
