package git

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// maxExtensions bounds what a command can make sbx read.
const maxExtensions = 64 << 20

var errCacheTree = errors.New("the trees of an index cannot be read")

// Cached visits the files that a commit would take from the trees named in gitDir's index, unless base has them too.
// Git trusts those trees over the entries: the valid ones of the cache tree, and the directories of a sparse index.
func (o *Objects) Cached(gitDir string, base Commit, visit func(path string, item Item)) error {
	budget, failed := maxCompared, false
	tree := func(dir, name string) {
		old, err := Item{modeTree, base.Tree}, error(nil)
		if dir = strings.Trim(dir, "/"); dir != "" {
			old, err = o.entry(base, dir)
		}
		failed = failed || err != nil || o.compare(dir, old.subtree(), name, &budget, func(path string, _, to Item) {
			if to != (Item{}) {
				visit(path, to)
			}
		}) != nil
	}
	entry := func(name, fixed []byte) {
		if item := itemOf(fixed); item.Mode&syscall.S_IFMT == modeTree {
			failed = failed || len(name) == 0
			tree(string(name), item.Object)
		}
	}
	shared, err := walkWholeIndex(filepath.Join(gitDir, "index"), o.hashSize, entry, func(rest *io.SectionReader) {
		if cacheTrees(rest, o.hashSize, tree) != nil {
			failed = true
		}
	})
	if err == nil && shared != "" {
		_, err = walkIndex(filepath.Join(gitDir, "sharedindex."+shared), o.hashSize, entry)
	}
	if failed {
		return errCacheTree
	}
	return err
}

// cacheTrees visits the valid trees in what follows the entries of an index.
func cacheTrees(rest *io.SectionReader, hashSize int, visit func(dir, name string)) error {
	if rest.Size() > maxExtensions {
		return errCacheTree
	}
	data, err := io.ReadAll(rest)
	if err != nil || len(data) < hashSize {
		return errCacheTree
	}
	for len(data) >= 8+hashSize {
		name, size := string(data[:4]), int64(binary.BigEndian.Uint32(data[4:]))
		if data = data[8:]; size > int64(len(data)) {
			return errCacheTree
		}
		if name == "TREE" {
			if _, err := cacheTree(data[:size], "", 0, hashSize, visit); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}

// cacheTree reads one directory and those beneath it, and returns what follows them.
func cacheTree(data []byte, parent string, depth, hashSize int, visit func(dir, name string)) ([]byte, error) {
	name, data, _ := bytes.Cut(data, []byte{0})
	counts, data, _ := bytes.Cut(data, []byte("\n"))
	first, second, _ := strings.Cut(string(counts), " ")
	entries, err1 := strconv.ParseInt(first, 10, 32)
	subtrees, err2 := strconv.ParseUint(second, 10, 31)
	dir := path.Join(parent, string(name))
	if err1 != nil || err2 != nil || max(depth, len(dir)) > 4096 || entries >= 0 && len(data) < hashSize {
		return nil, errCacheTree
	}
	if entries >= 0 {
		visit(dir, hex.EncodeToString(data[:hashSize]))
		data = data[hashSize:]
	}
	for range subtrees {
		var err error
		if data, err = cacheTree(data, dir, depth+1, hashSize, visit); err != nil {
			return nil, err
		}
	}
	return data, nil
}
