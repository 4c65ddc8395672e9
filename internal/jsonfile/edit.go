package jsonfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tailscale/hujson"
)

// Edit changes the file at path, which need not exist, and keeps its comments
// and layout. UTF-16 becomes UTF-8. Concurrent edits take turns, and a reader
// sees either the old file or the new one.
func Edit(path string, change func(*Document) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // a link into someone's dotfiles stays a link
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// The file is replaced, so the lock is on its directory.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := takeTurn(dir); err != nil {
		return &fs.PathError{Op: "lock", Path: dir.Name(), Err: err}
	}
	doc, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		doc, err = Parse(path, []byte("{}"))
	}
	if err != nil {
		return err
	}
	if err := change(doc); err != nil {
		return err
	}
	return WriteAtomic(path, doc.Bytes())
}

// maxTurnWait bounds the wait for another edit, whose process may be stopped.
const maxTurnWait = 2 * time.Second

func takeTurn(dir *os.File) error {
	for start := time.Now(); time.Since(start) < maxTurnWait; time.Sleep(pollInterval) {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
	}
	return errors.New("another process is editing a file there")
}

// Append adds value to the array that keys lead to, unless it is there
// already. It makes whatever is missing on the way.
func (d *Document) Append(keys []string, value hujson.Literal) error {
	at := &d.root
	for depth, key := range keys {
		object, ok := at.Value.(*hujson.Object)
		if !ok {
			return d.errorf(at.StartOffset, "", "%q takes an object, not %s", keys[depth-1], describe(at.Value))
		}
		var empty hujson.ValueTrimmed = &hujson.Object{}
		if depth == len(keys)-1 {
			empty = &hujson.Array{}
		}
		at = d.ensure(object, depth, key, empty)
	}
	array, ok := at.Value.(*hujson.Array)
	if !ok {
		return d.errorf(at.StartOffset, "", "%q takes an array, not %s", keys[len(keys)-1], describe(at.Value))
	}
	if !slices.ContainsFunc(array.Elements, func(v hujson.Value) bool {
		literal, _ := v.Value.(hujson.Literal)
		return bytes.Equal(literal, value)
	}) {
		array.Elements = append(array.Elements, hujson.Value{BeforeExtra: d.openLine(&array.AfterExtra, len(keys)), Value: value})
	}
	return nil
}

// ensure returns the value of a key, which becomes empty if it is unset.
func (d *Document) ensure(object *hujson.Object, depth int, key string, empty hujson.ValueTrimmed) *hujson.Value {
	if v := member(object, key); v == nil {
		d.addMember(object, depth, key, empty)
	} else if isNull(v) {
		v.Value = empty
	}
	return member(object, key)
}

func (d *Document) addMember(object *hujson.Object, depth int, key string, value hujson.ValueTrimmed) {
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: d.openLine(&object.AfterExtra, depth), Value: hujson.String(key)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value},
	})
}

// openLine returns what goes before a new last item, and changes what goes
// before the closing bracket. A comment there stays with the item before.
func (d *Document) openLine(closing *hujson.Extra, depth int) hujson.Extra {
	newline := "\n"
	if d.crlf {
		newline = "\r\n"
	}
	comments := bytes.TrimRight(*closing, " \t\r\n")
	rest := (*closing)[len(comments):]
	if !bytes.Contains(rest, []byte("\n")) {
		rest = hujson.Extra(newline + strings.Repeat("  ", depth))
	}
	*closing = rest
	return slices.Concat(comments, []byte(rest), []byte("  "))
}

// WriteAtomic replaces the file at path and keeps its mode. A new file is private.
func WriteAtomic(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if info, statErr := os.Stat(path); statErr == nil {
		err = errors.Join(err, f.Chmod(info.Mode().Perm()))
	}
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// SetIn gives a value to a key of a top-level object, which it makes if need be.
func (d *Document) SetIn(section, key string, value hujson.Literal) error {
	at := d.ensure(d.root.Value.(*hujson.Object), 0, section, &hujson.Object{})
	object, ok := at.Value.(*hujson.Object)
	if !ok {
		return d.errorf(at.StartOffset, "", "%q takes an object, not %s", section, describe(at.Value))
	}
	if old := member(object, key); old != nil {
		old.Value = value
	} else {
		d.addMember(object, 1, key, value)
	}
	return nil
}
