package wellknown

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"
	"unicode/utf16"
)

// A Transcript is a directory, from the home directory, in which an agent has one for each project.
type Transcript struct {
	Dir string
	// NamesOf returns what a project's may be called. dir is the directory as it is now.
	NamesOf func(project string, dir fs.FS) []string
}

// Transcripts is the one table of them.
var Transcripts = []Transcript{{".claude/projects", claudeNames}, {".gemini/tmp", geminiNames}, {".cursor/projects", cursorNames}, {".qwen/projects", claudeNames}}

// dashed has a dash for each of JavaScript's characters that is no ASCII letter or digit.
func dashed(s string) string {
	var b []byte
	for _, c := range utf16.Encode([]rune(s)) {
		if c > unicode.MaxASCII || !isAlnum(byte(c)) {
			c = '-'
		}
		b = append(b, byte(c))
	}
	return string(b)
}

func claudeNames(project string, dir fs.FS) []string {
	const longest = 200
	name := dashed(project)
	if len(name) <= longest {
		return []string{name}
	}
	names, _ := fs.Glob(dir, name[:longest]+"-*") // a hash follows, and the pattern is valid
	return names
}

func cursorNames(project string, _ fs.FS) []string {
	return []string{strings.Join(strings.FieldsFunc(dashed(project), func(r rune) bool { return r == '-' }), "-")}
}

// geminiNames also has the directory of the programs that Gemini CLI downloads. Older versions go by a hash. Newer
// ones go by the project's name, with a number if that is taken, and say in a file whose directory it is.
func geminiNames(project string, dir fs.FS) []string {
	names := []string{"bin", fmt.Sprintf("%x", sha256.Sum256([]byte(project)))}
	base := strings.ToLower(cursorNames(path.Base(project), nil)[0])
	for n, name := 1, base; ; n, name = n+1, fmt.Sprint(base, "-", n) {
		if owner, err := fs.ReadFile(dir, name+"/.project_root"); err != nil {
			return names
		} else if strings.TrimSpace(string(owner)) == project {
			return append(names, name)
		}
	}
}
