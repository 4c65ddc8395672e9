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
	"strconv"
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

// A Lister lists the batches of one repository again and again, as a kept sandbox needs after each command. The zero value is ready.
type Lister struct {
	// loose are the repository's own, as last listed. settled counts the lists in a row in which all had stamps.
	loose   []Batch
	settled int
	// watched is set if watch has seen whatever has happened since.
	watch   looseWatch
	watched bool
}

// Batches lists those of the repository, with those of its alternate object stores.
func (s *Lister) Batches(common string, gitDirs []string) ([]Batch, error) {
	l := listing{recent: time.Now().Add(-2 * time.Second).UnixNano()}
	if s.watched && s.watch.isQuiet(common+"/objects") {
		l.batches = slices.Clip(s.loose)
	} else {
		// A one-shot run looks twice at most, and would only pay for the watch.
		s.watched = false
		l.loose(common+"/objects", func(dir int) { s.watched = s.settled >= 2 && s.watch.begin(dir, s.loose) })
		isSettled := l.err == nil && !slices.ContainsFunc(l.batches, func(b Batch) bool { return b.Stamp == "" })
		if s.watched = s.watched && isSettled && slices.Equal(s.loose, l.batches); !isSettled {
			s.settled = -1
		}
		s.loose, s.settled = slices.Clip(l.batches), s.settled+1
	}
	l.packsAndAlternates(common+"/objects", 0)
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

type listing struct {
	batches []Batch
	recent  int64
	calls   int
	err     error
}

func (l *listing) check(err error) (ok bool) {
	if l.calls++; l.calls > maxBatches || err != nil && !fspath.IsAbsent(err) {
		l.err = errBatches
	}
	return err == nil && l.calls <= maxBatches
}

func (l *listing) names(dir string) (names []string) {
	if entries, err := fspath.List(dir); l.check(err) {
		for _, e := range entries {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return names
}

func stampOf(st *unix.Stat_t) string {
	stamp := strconv.AppendUint(make([]byte, 0, 48), st.Ino, 16)
	stamp = strconv.AppendInt(append(stamp, ' '), st.Size, 16)
	return string(strconv.AppendInt(append(stamp, ' '), st.Ctim.Nano(), 16))
}

// loose looks up to 256 directories up from their parent, which it first shows to opened.
func (l *listing) loose(dir string, opened func(fd int)) {
	f, err := fspath.OpenDir(dir)
	if !l.check(err) {
		return
	}
	defer f.Close()
	opened(int(f.Fd()))
	names, err := f.Readdirnames(-1)
	l.check(err)
	var present [256]bool
	for _, name := range names {
		if first, err := strconv.ParseUint(name, 16, 8); err == nil && len(name) == 2 {
			present[first] = true
		}
	}
	l.batches = slices.Grow(l.batches, len(names))
	for first, parent := 0, int(f.Fd()); first < len(present); first++ {
		var st unix.Stat_t
		if !present[first] {
			continue
		} else if b := (Batch{Path: dir + "/" + hex.EncodeToString([]byte{byte(first)})}); l.check(unix.Fstatat(parent, b.Path[len(dir)+1:], &st, 0)) {
			if st.Ctim.Nano() <= l.recent {
				b.Stamp = stampOf(&st)
			}
			l.batches = append(l.batches, b)
		}
	}
}

func (l *listing) packsAndAlternates(dir string, depth int) {
	l.packs(dir + "/pack")
	alternates, err := ReadFile(dir + "/info/alternates")
	if !l.check(err) || depth == maxAlternates {
		return
	}
	for line := range strings.SplitSeq(string(alternates), "\n") {
		if strings.HasPrefix(line, `"`) || strings.Contains(line, "\x00") {
			l.err = errBatches
		} else if other := follow(dir, line); other != "" && line[0] != '#' {
			l.loose(other, func(int) {})
			l.packsAndAlternates(other, depth+1)
		}
	}
}

func (l *listing) packs(dir string) {
	for _, name := range l.names(dir) {
		switch lower := strings.ToLower(name); { // the file system may ignore case
		case strings.HasSuffix(lower, ".idx"), strings.HasSuffix(lower, ".midx"), lower == "multi-pack-index":
			if st := new(unix.Stat_t); l.check(unix.Stat(dir+"/"+name, st)) {
				l.batches = append(l.batches, Batch{dir + "/" + name, Packed, stampOf(st)})
			}
		case lower == "multi-pack-index.d":
			l.packs(dir + "/" + name)
		}
	}
}

func (l *listing) recipe(dir string) {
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
