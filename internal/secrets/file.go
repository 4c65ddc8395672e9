package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/profile"
)

// maxFileSize bounds a masked file.
const maxFileSize = 8 << 20

// errNoCopies is for a platform that cannot show one file in place of another.
var errNoCopies = errors.New("no copies")

// maskFile makes the copy of a file. Without one, the policy's rule hides it.
func (v *Vault) maskFile(m profile.Mask) error {
	path, content, unreadable := v.readFile(m.File)
	// Even with nothing to search, a bad pattern is an error.
	shown, visible, err := v.mask(m, content)
	switch {
	case err != nil:
		return err
	case errors.Is(unreadable, fs.ErrNotExist), errors.Is(unreadable, errNoCopies):
	case unreadable != nil:
		v.noteHidden(m, unreadable)
	case visible && !m.Withheld:
		v.Files[path] = shown
	}
	return nil
}

func (v *Vault) readFile(file rules.Pattern) (path, content string, err error) {
	if len(file.Glob) > 0 {
		return "", "", errors.New("it is a glob")
	}
	route := fspath.Route(file.Base)
	path = route[len(route)-1]
	for _, link := range route[:len(route)-1] {
		if v.policy.PlantableLink(link) {
			return "", "", fmt.Errorf("a sandboxed command could have made the link %s", link)
		}
	}
	if content, err = readText(path); err == nil && !utf8.ValidString(content) {
		return "", "", errNotText
	}
	return path, content, err
}

var errNotText = errors.New("it is not UTF-8 text")

// readText also takes the older encodings that have ASCII in them, such as Latin-1.
func readText(path string) (string, error) {
	f, err := openWithoutLinks(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileSize:
		return "", fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	case bytes.IndexByte(data, 0) >= 0:
		return "", errNotText
	}
	return string(data), nil
}
