package vouch

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"sbx/internal/git"
)

// The user's git can be led to a command's work in more ways than could be listed: by a reflog, a graft, a file
// that shadows a ref, or a name that the command has merely printed. But it can only take what the repository stores.
// So each object that is stored during a visit is a command's, whatever names it, and so is what git makes of a command's [git.Recipe].

// Beside a ledger, a file with stockSuffix has the stock at the last look, as JSON. One with
// storedSuffix only grows, and has the first bytes of the name of each object that commands have stored.
const (
	stockSuffix  = ".stock"
	storedSuffix = ".stored"
	prefixSize   = 8
)

// A stock has the batches of a repository, by their paths.
type stock map[string]stocked

type stocked struct {
	Stamp string `json:"stamp,omitempty"`
	// Names are those of the loose objects.
	Names [][]byte `json:"names,omitempty"`
	// IsCommands marks a recipe that a command has written to.
	IsCommands bool `json:"commands,omitempty"`
}

// sumOf returns "" if the batches may have changed although their stamps have not.
func sumOf(batches []git.Batch) string {
	stamps := make([]byte, 0, 40*len(batches))
	for _, b := range batches {
		if b.Stamp == "" {
			return ""
		}
		stamps = append(append(stamps, b.Path[len(b.Path)-2:]...), b.Stamp...) // the stamp has the inode, which stands for the rest of the path
	}
	return fmt.Sprintf("%x", sha256.Sum256(stamps))
}

// A stocktaking is how the batches differ from those of the last look.
type stocktaking struct {
	now stock
	// stored has the prefixes of the new objects, and written the paths of the recipes that have changed.
	stored  []byte
	written []string
	// followed is set if git may have used a command's recipe, which always changes or removes that.
	followed bool
	failed   bool
}

// takeStock leaves out the objects of new packs if those are taken to be the user's.
func takeStock(ledger, common string, batches []git.Batch, isOutside bool) *stocktaking {
	t, before, hashSize := &stocktaking{now: stock{}}, stock{}, git.HashSize(common)
	if data, err := os.ReadFile(ledger + stockSuffix); err == nil && json.Unmarshal(data, &before) != nil {
		t.followed, before = true, stock{} // and all is new
	}
	for _, b := range batches {
		old := before[b.Path]
		now, known := stocked{Stamp: b.Stamp, IsCommands: old.IsCommands}, map[string]bool{}
		switch {
		case b.Stamp != "" && b.Stamp == old.Stamp:
			now = old
		case b.Kind == git.Recipe:
			t.written = append(t.written, b.Path)
		case b.Kind == git.Loose || !isOutside:
			for _, name := range old.Names {
				known[string(name)] = true
			}
			if b.Objects(hashSize, func(id []byte) {
				if !known[string(id)] {
					t.stored = append(t.stored, id[:prefixSize]...)
				}
				if b.Kind == git.Loose {
					now.Names = append(now.Names, slices.Clone(id))
				}
			}) != nil {
				t.failed, now = true, old
			}
		}
		t.now[b.Path] = now
	}
	for path, old := range before {
		t.followed = t.followed || old.IsCommands && t.now[path].Stamp != old.Stamp
	}
	return t
}

// blame records what is new as a command's, and returns the line that says so.
func (t *stocktaking) blame(ledger string) ([]line, error) {
	for _, path := range t.written {
		t.now[path] = stocked{Stamp: t.now[path].Stamp, IsCommands: true}
	}
	if len(t.stored) == 0 {
		return nil, nil
	}
	f, err := create(ledger+storedSuffix, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	size -= size % prefixSize // a crash may have cut one short
	if err == nil && len(t.stored) > 10000*prefixSize {
		err = t.dropRepeats(io.NewSectionReader(f, 0, size))
	}
	if err == nil {
		_, err = f.WriteAt(t.stored, size)
	}
	return []line{{stored, fmt.Sprintf("%040x", size+int64(len(t.stored))), string(stored)}}, err
}

// dropRepeats keeps the record from growing by the whole repository with each "git gc".
func (t *stocktaking) dropRepeats(record io.Reader) error {
	data, err := io.ReadAll(record)
	var known []uint64
	for prefix := range slices.Chunk(data, prefixSize) {
		known = append(known, binary.BigEndian.Uint64(prefix))
	}
	slices.Sort(known)
	rest := t.stored[:0]
	for prefix := range slices.Chunk(t.stored, prefixSize) {
		if _, found := slices.BinarySearch(known, binary.BigEndian.Uint64(prefix)); !found {
			rest = append(rest, prefix...)
		}
	}
	t.stored = rest
	return err
}

// enter writes the ledger's new lines, and only then the stock, so that a crash forgets nothing. t is nil if that is the same.
func (t *stocktaking) enter(ledger string, lines []line, isOutside bool) error {
	if t == nil {
		return enter(ledger, lines)
	} else if !isOutside {
		more, err := t.blame(ledger)
		if lines = append(lines, more...); err != nil {
			return err
		}
	}
	if err := enter(ledger, lines); err != nil {
		return err
	}
	data, err := json.Marshal(t.now)
	if err = errors.Join(err, os.WriteFile(ledger+stockSuffix+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(ledger+stockSuffix+".new", ledger+stockSuffix)
}

// storedBy returns the part of the record that a line of the ledger stands for, if it has that much.
func storedBy(record []byte, l line) (_ []byte, ok bool) {
	size, err := strconv.ParseUint(l.object, 16, 63)
	if err != nil || size > uint64(len(record)) {
		return nil, false
	}
	return record[:size], true
}

// hasObject may take the end of one prefix and the start of the next for a third, which errs on the safe side.
func hasObject(record []byte, name string) bool {
	id, _ := hex.DecodeString(name) // what is no name matches all
	return bytes.Contains(record, id[:min(len(id), prefixSize)])
}
