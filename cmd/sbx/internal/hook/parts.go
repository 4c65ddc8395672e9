package hook

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/jsonfile"
	"sbx/internal/shell"
	"sbx/profile"
)

// entries are sbx's in a JSON file.
type entries struct {
	path        string
	add, remove func(*jsonfile.Document) error
	// dedicated has the file removed with them, unless the user has put more in it.
	dedicated bool
}

func (e entries) install(dryRun bool) (Change, error) { return e.apply(dryRun, e.add) }

func (e entries) uninstall(dryRun bool) (Change, error) {
	c, err := e.apply(dryRun, e.remove)
	if err == nil && c.Changed && e.dedicated && bytes.Equal(c.Text, e.remains()) {
		if c.Text = nil; !dryRun {
			err = os.Remove(e.path)
		}
	}
	return c, err
}

// remains returns what installing and uninstalling leave of a file that was not there.
func (e entries) remains() []byte {
	text := []byte("{}")
	for _, edit := range []func(*jsonfile.Document) error{e.add, e.remove} {
		doc, err := jsonfile.Parse(e.path, text)
		if err != nil || edit(doc) != nil {
			return nil
		}
		text = doc.Bytes()
	}
	return text
}

func (e entries) apply(dryRun bool, edit func(*jsonfile.Document) error) (Change, error) {
	c := Change{File: e.path}
	change := func(doc *jsonfile.Document) error {
		before, was := doc.Bytes(), jsonfile.Literal(doc.Find("sandbox", "enabled"))
		err := edit(doc)
		c.Text = doc.Bytes()
		c.Changed, c.Flipped = !bytes.Equal(before, c.Text), was != jsonfile.Literal(doc.Find("sandbox", "enabled"))
		return err
	}
	doc, err := jsonfile.Read(c.File)
	if errors.Is(err, fs.ErrNotExist) {
		doc, err = jsonfile.Parse(c.File, []byte("{}"))
	}
	if err == nil {
		err = change(doc)
	}
	if err == nil && c.Changed && !dryRun {
		err = jsonfile.Edit(c.File, change)
	}
	if fault, ok := errors.AsType[*jsonfile.Error](err); ok {
		err = &profile.Error{Err: err, Hint: fault.Hint}
	}
	return c, err
}

// ownMark is in every file that sbx writes whole. It replaces or removes no other.
const ownMark = "Written by `sbx hook install`, and removed by `sbx hook uninstall`."

// An ownFile is one that sbx writes whole.
type ownFile struct{ path, text string }

func (f ownFile) install(dryRun bool) (Change, error) {
	old, err := os.ReadFile(f.path)
	if err == nil && !bytes.Contains(old, []byte(ownMark)) {
		return Change{}, &profile.Error{Err: errors.New(f.path + " is there already, and is not sbx's"), Hint: "give that file another name"}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Change{}, err
	}
	c := Change{File: f.path, Text: []byte(f.text), Changed: string(old) != f.text}
	if dryRun {
		return c, nil
	}
	if c.Changed {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(f.path), 0o700), jsonfile.WriteAtomic(f.path, c.Text)); err != nil {
			return c, err
		}
	}
	if strings.HasPrefix(f.text, "#!") {
		return c, os.Chmod(f.path, 0o700)
	}
	return c, nil
}

func (f ownFile) uninstall(dryRun bool) (Change, error) {
	old, err := os.ReadFile(f.path)
	if isAbsent(err) {
		err = nil
	}
	c := Change{File: f.path, Changed: bytes.Contains(old, []byte(ownMark))}
	if c.Changed && !dryRun {
		err = os.Remove(f.path)
	}
	return c, err
}

// callMark comes before the call of sbx that a program of sbx's makes, in a comment.
const callMark = " It runs: "

// header returns the comments that start a program of sbx's.
func header(comment string, call []string) string {
	return comment + " " + ownMark + "\n" + comment + callMark + shell.Join(call) + "\n"
}

// scriptCall returns the call in a [header], or "" if the program has none.
func scriptCall(script string) string {
	_, rest, _ := strings.Cut(script, ownMark)
	_, rest, _ = strings.Cut(rest, callMark)
	call, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(call)
}
