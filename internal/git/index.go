package git

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
)

// From gitformat-index(5).
const (
	statSize     = 40
	modeOffset   = 24
	modeGitlink  = 0o160000
	flagExtended = 0x4000
	nameMask     = 0xfff
	maxIndex     = 1 << 30
)

// HashSize returns the length of an object's name in the repository that gitDir belongs to.
func HashSize(gitDir string) int {
	if common := Common(gitDir); common != "" {
		gitDir = common
	}
	if config, _ := ReadConfig(filepath.Join(gitDir, "config")); config.Get("extensions.objectformat") == "sha256" {
		return 32
	}
	return 20
}

// Gitlinks returns the paths that gitDir's index lists as repositories of their
// own. Git enters each, and obeys its configuration, for as little as a status.
// split says that the answer also depends on a second file.
func Gitlinks(gitDir string, hashSize int) (paths []string, split bool, err error) {
	paths, shared, err := readIndex(filepath.Join(gitDir, "index"), hashSize, false)
	if err != nil || shared == "" {
		return paths, false, err
	}
	// An entry with no name changes one in the shared index, which may then be any.
	anyEntry := len(paths) > 0 && paths[0] == ""
	more, _, err := readIndex(filepath.Join(gitDir, "sharedindex."+shared), hashSize, anyEntry)
	return append(paths, more...), true, err
}

func readIndex(path string, hashSize int, all bool) (paths []string, shared string, err error) {
	shared, err = walkIndex(path, hashSize, func(name, fixed []byte) {
		if all || binary.BigEndian.Uint32(fixed[modeOffset:])&syscall.S_IFMT == modeGitlink {
			paths = append(paths, string(name))
		}
	})
	return paths, shared, err
}

// Staged visits the entries of gitDir's index, and then those of the shared one if it is split.
// An entry that changes a shared one has no path. written is false if git has never seen the file with that content.
func Staged(gitDir string, hashSize int, wanted func(path []byte) bool, visit func(path string, item Item, written bool)) error {
	each := func(name, fixed []byte) {
		if wanted(name) {
			visit(string(name), itemOf(fixed), binary.BigEndian.Uint64(fixed) != 0)
		}
	}
	shared, err := walkIndex(filepath.Join(gitDir, "index"), hashSize, each)
	if err == nil && shared != "" {
		_, err = walkIndex(filepath.Join(gitDir, "sharedindex."+shared), hashSize, each)
	}
	return err
}

// itemOf reads the part of an entry that comes before its name, and ends in two bytes of flags.
func itemOf(fixed []byte) Item {
	return Item{binary.BigEndian.Uint32(fixed[modeOffset:]), hex.EncodeToString(fixed[statSize : len(fixed)-2])}
}

func walkIndex(path string, hashSize int, visit func(name, fixed []byte)) (shared string, err error) {
	return walkWholeIndex(path, hashSize, visit, func(*io.SectionReader) {})
}

// walkWholeIndex also hands over what follows the entries.
func walkWholeIndex(path string, hashSize int, visit func(name, fixed []byte), rest func(*io.SectionReader)) (shared string, err error) {
	f, err := openAtOnce(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	bad := fmt.Errorf("%s is not an index of at most 1 GiB that sbx can read", path)
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxIndex {
		return "", bad
	}
	whole := io.NewSectionReader(f, 0, info.Size())
	r := bufio.NewReaderSize(whole, int(min(info.Size()+1, 64<<10)))
	var header struct {
		Magic          [4]byte
		Version, Count uint32
	}
	if binary.Read(r, binary.BigEndian, &header) != nil || string(header.Magic[:]) != "DIRC" {
		return "", bad
	}
	fixed := make([]byte, statSize+hashSize+2)
	var name []byte
	position := func() int64 {
		at, _ := whole.Seek(0, io.SeekCurrent) // which makes no call
		return at - int64(r.Buffered())
	}
	starts := make([]start, 0, min(int64(header.Count), info.Size()/int64(len(fixed))))
	for range header.Count {
		entry := start{at: uint32(position())}
		if _, err := io.ReadFull(r, fixed); err != nil {
			return "", bad
		}
		if name, entry.standsFree, err = readName(r, header.Version, fixed, name); err != nil {
			return "", bad
		}
		starts = append(starts, entry)
		visit(name, fixed)
	}
	extensions := io.NewSectionReader(f, position(), info.Size()-position())
	if !hasTrueOffsets(extensions, starts, hashSize) {
		return "", bad
	}
	rest(extensions)
	for {
		var extension struct {
			Name [4]byte
			Size uint32
		}
		if binary.Read(r, binary.BigEndian, &extension) != nil {
			return "", nil
		}
		if string(extension.Name[:]) == "link" {
			hash, _ := r.Peek(hashSize) // one that is cut short names no file
			return hex.EncodeToString(hash), nil
		}
		_, _ = r.Discard(int(extension.Size)) // the checksum at the end reads as one that is cut short
	}
}

var errEntry = errors.New("not a valid entry of an index")

// readName reads what follows an entry's fixed part. Version 4 may build on the previous name.
func readName(r *bufio.Reader, version uint32, fixed, previous []byte) (_ []byte, standsFree bool, _ error) {
	flags, size := binary.BigEndian.Uint16(fixed[len(fixed)-2:]), len(fixed)
	if flags&flagExtended != 0 {
		n, _ := r.Discard(2) // the next read fails too
		size += n
	}
	keep := 0
	if version >= 4 {
		strip := 0
		for {
			c, err := r.ReadByte()
			strip = strip<<7 | int(c&0x7f)
			if err != nil || strip > len(previous) {
				return nil, false, errEntry
			}
			if c&0x80 == 0 {
				break
			}
			strip++
		}
		keep = len(previous) - strip
	}
	rest, err := r.ReadSlice(0)
	name := append(previous[:keep], bytes.TrimSuffix(rest, []byte{0})...)
	// Git goes by the stated length, so an entry that misstates it would read differently there.
	if err != nil || min(len(name), nameMask) != int(flags&nameMask) {
		return nil, false, errEntry
	}
	if version < 4 {
		_, err = r.Discard(-(size + len(rest)) & 7)
	}
	return name, keep == 0, err
}

// Tracked returns the paths that gitDir's index lists, sorted. For a split
// index, they may include some that have been removed.
func Tracked(gitDir string) ([]string, error) {
	hashSize := HashSize(gitDir)
	paths, shared, err := readIndex(filepath.Join(gitDir, "index"), hashSize, true)
	if err == nil && shared != "" {
		var more []string
		more, _, err = readIndex(filepath.Join(gitDir, "sharedindex."+shared), hashSize, true)
		paths = append(paths, more...)
	}
	slices.Sort(paths)
	return paths, err
}
