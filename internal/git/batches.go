package git

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
)

// A BatchKind says what a Batch holds.
type BatchKind uint8

// The kinds.
const (
	// Loose is a directory of loose objects.
	Loose BatchKind = iota
	// Packed is the index of one pack or of several.
	Packed
	// Recipe is a directory from which git makes new content: an unfinished rebase, am or cherry-pick, or a recorded resolution of a conflict.
	Recipe
)

// A Batch is one of the places from which git can take what it commits.
type Batch struct {
	Path string
	Kind BatchKind
	// Stamp changes with the content. It is "" if a change might yet leave it the same, as the file system's clock is coarse.
	Stamp string
}

// These bound what a command can make sbx read. The first is git's own.
const (
	maxAlternates = 6
	maxBatches    = 20000
	maxNames      = 1 << 25
)

var errBatches = errors.New("the objects of a repository cannot be listed")

// Batches lists those of a repository, with those of its alternate object stores.
func Batches(common string, gitDirs []string) ([]Batch, error) {
	l := lister{recent: time.Now().Add(-2 * time.Second).UnixNano()}
	l.objects(common+"/objects", 0)
	for _, dir := range gitDirs {
		for _, name := range StateDirs {
			l.recipe(dir + "/" + name)
		}
	}
	for _, name := range l.names(common + "/rr-cache") {
		l.recipe(common + "/rr-cache/" + name)
	}
	return l.batches, l.err
}

type lister struct {
	batches []Batch
	recent  int64
	calls   int
	err     error
}

func (l *lister) check(err error) (ok bool) {
	if l.calls++; l.calls > maxBatches || err != nil && !fspath.IsAbsent(err) {
		l.err = errBatches
	}
	return err == nil && l.calls <= maxBatches
}

func (l *lister) names(dir string) (names []string) {
	if entries, err := fspath.List(dir); l.check(err) {
		for _, e := range entries {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return names
}

func stampOf(st *unix.Stat_t) string { return fmt.Sprint(st.Ino, st.Size, st.Ctim.Nano()) }

func (l *lister) add(path string, kind BatchKind) {
	var st unix.Stat_t
	if !l.check(unix.Stat(path, &st)) {
		return
	} else if kind == Loose && st.Ctim.Nano() > l.recent {
		l.batches = append(l.batches, Batch{path, kind, ""})
	} else {
		l.batches = append(l.batches, Batch{path, kind, stampOf(&st)})
	}
}

func (l *lister) objects(dir string, depth int) {
	for _, name := range l.names(dir) {
		if _, err := hex.DecodeString(name); err == nil && len(name) == 2 {
			l.add(dir+"/"+name, Loose)
		}
	}
	l.packs(dir + "/pack")
	alternates, err := ReadFile(dir + "/info/alternates")
	if !l.check(err) || depth == maxAlternates {
		return
	}
	for line := range strings.SplitSeq(string(alternates), "\n") {
		if strings.HasPrefix(line, `"`) || strings.Contains(line, "\x00") {
			l.err = errBatches
		} else if other := follow(dir, line); other != "" && line[0] != '#' {
			l.objects(other, depth+1)
		}
	}
}

func (l *lister) packs(dir string) {
	for _, name := range l.names(dir) {
		switch lower := strings.ToLower(name); { // the file system may ignore case
		case strings.HasSuffix(lower, ".idx"), strings.HasSuffix(lower, ".midx"), lower == "multi-pack-index":
			l.add(dir+"/"+name, Packed)
		case lower == "multi-pack-index.d":
			l.packs(dir + "/" + name)
		}
	}
}

func (l *lister) recipe(dir string) {
	var stamps []byte
	for _, name := range l.names(dir) {
		var st unix.Stat_t
		if l.check(unix.Stat(dir+"/"+name, &st)) {
			stamps = append(stamps, name+"/"+stampOf(&st)+"/"...)
		}
	}
	if stamps != nil {
		l.batches = append(l.batches, Batch{dir, Recipe, fmt.Sprintf("%x", sha256.Sum256(stamps))})
	}
}

// Objects visits the names under which git would find an object in the batch. The slice is used again.
func (b Batch) Objects(hashSize int, visit func(id []byte)) error {
	if b.Kind == Loose {
		entries, err := fspath.List(b.Path)
		for _, e := range entries {
			if id, err := hex.DecodeString(filepath.Base(b.Path) + e.Name); err == nil && len(id) == hashSize {
				visit(id)
			}
		}
		if fspath.IsAbsent(err) {
			return nil
		}
		return err
	}
	f, err := openRegular(b.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	start, count, ok := namesIn(f)
	if !ok || count > maxNames {
		return errBatches
	}
	r, id := bufio.NewReaderSize(io.NewSectionReader(f, start, count*int64(hashSize)), 64<<10), make([]byte, hashSize)
	for range count {
		if _, err := io.ReadFull(r, id); err != nil {
			return err
		}
		visit(id)
	}
	return nil
}

// namesIn finds the table of names in a pack's index, or in a multi-pack index. See gitformat-pack(5).
func namesIn(index *os.File) (start, count int64, ok bool) {
	p := pack{index: index}
	header := p.at(0, 8)
	if string(header) == "\xfftOc\x00\x00\x00\x02" {
		return namesAt, p.number(fanOutAt + 255*4), true
	}
	chunks := map[string]int64{}
	for i := range int64(header[6]) {
		chunk := p.at(12+12*i, 12)
		if _, twice := chunks[string(chunk[:4])]; twice {
			return 0, 0, false
		}
		chunks[string(chunk[:4])] = int64(binary.BigEndian.Uint64(chunk[4:]))
	}
	return chunks["OIDL"], p.number(chunks["OIDF"] + 255*4), string(header[:4]) == "MIDX" && chunks["OIDL"] > 0 && chunks["OIDF"] > 0
}
