package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A Pending is a commit or tree that a git directory names outside its refs, for a later git command to take.
type Pending struct {
	// File is relative to the git directory.
	File string
	// Object is "" if sbx cannot tell what git would take. Text then has what it could not make out.
	Object, Text string
	// Unasked is set if a plain commit, or the continuation of what is under way, takes it.
	Unasked bool
}

// A lineFormat returns the part of a line that names an object, if any does.
type lineFormat func(line string) (name string, has bool)

var pendingFiles = []struct {
	name    string
	format  lineFormat
	unasked bool
}{
	{"MERGE_HEAD", wholeLine, true},
	{"MERGE_AUTOSTASH", wholeLine, true},
	{"CHERRY_PICK_HEAD", wholeLine, true},
	{"REVERT_HEAD", wholeLine, true},
	{"rebase-merge/onto", wholeLine, true},
	{"rebase-merge/orig-head", wholeLine, true},
	{"rebase-merge/squash-onto", wholeLine, true},
	{"rebase-merge/autostash", wholeLine, true},
	{"rebase-merge/update-refs", updatedRefLine, true},
	{"rebase-merge/git-rebase-todo", todoLine, true},
	{"sequencer/head", wholeLine, true},
	{"sequencer/todo", todoLine, true},
	{"ORIG_HEAD", wholeLine, false},
	{"REBASE_HEAD", wholeLine, false},
	{"BISECT_HEAD", wholeLine, false},
	{"AUTO_MERGE", wholeLine, false},
	{"FETCH_HEAD", fetchedLine, false},
	{"logs/refs/stash", reflogLine, false},
}

// Pendings visits what is pending in gitDir.
func Pendings(gitDir string, visit func(Pending)) {
	for _, file := range pendingFiles {
		data, err := ReadFile(filepath.Join(gitDir, file.name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			visit(Pending{File: file.name, Unasked: true})
		}
		for line := range strings.Lines(string(data)) {
			name, has := file.format(strings.TrimSuffix(line, "\n"))
			if object := leadingObject(name); object != "" && len(object) == len(name) {
				if strings.Trim(object, "0") != "" {
					visit(Pending{File: file.name, Object: object, Unasked: file.unasked})
				}
			} else if has {
				visit(Pending{File: file.name, Text: line, Unasked: file.unasked})
			}
		}
	}
	// This one holds patches, whose results have no names yet.
	if _, err := os.Lstat(filepath.Join(gitDir, "rebase-apply")); err == nil {
		visit(Pending{File: "rebase-apply", Unasked: true})
	}
}

func wholeLine(line string) (string, bool) { return line, line != "" }

func updatedRefLine(line string) (string, bool) { return line, !strings.HasPrefix(line, "refs/") }

func fetchedLine(line string) (string, bool) {
	name, _, _ := strings.Cut(line, "\t")
	return name, true
}

func reflogLine(line string) (string, bool) {
	_, rest, _ := strings.Cut(line, " ")
	name, _, _ := strings.Cut(rest, " ")
	return name, true
}

func todoLine(line string) (string, bool) {
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(words) == 0 || words[0][0] == '#' || slices.Contains([]string{"noop", "break", "b", "drop", "d", "label", "l", "update-ref", "u"}, words[0]) {
		return "", false
	}
	if len(words) > 1 && slices.Contains([]string{"pick", "p", "revert", "reword", "r", "edit", "e", "squash", "s", "fixup", "f"}, words[0]) {
		return words[1], true
	}
	return "", true
}
