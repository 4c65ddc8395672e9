package git

import (
	"path/filepath"
	"strings"

	"sbx/internal/fspath"
)

// A Pending is a commit that a git directory names outside its refs, and that the next plain commit takes.
type Pending struct {
	// File is relative to the git directory.
	File string
	// Object is "" if sbx cannot tell what git would take. Text then has what it could not make out.
	Object, Text string
}

// Pendings visits what is pending in gitDir. The longer operations are each a [Recipe].
func Pendings(gitDir string, visit func(Pending)) {
	for _, file := range []string{"MERGE_HEAD", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD"} {
		data, err := ReadFile(filepath.Join(gitDir, file))
		if err != nil && !fspath.IsAbsent(err) {
			visit(Pending{File: file})
		}
		for line := range strings.SplitSeq(string(data), "\n") {
			if object := leadingObject(line); len(object) != len(line) {
				visit(Pending{File: file, Text: line})
			} else if object != "" {
				visit(Pending{File: file, Object: object})
			}
		}
	}
}
