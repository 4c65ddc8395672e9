package git

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// maxObject bounds what a command can make sbx unpack.
const maxObject = 16 << 20

var errObject = errors.New("an object is missing, damaged or too large")

// Objects reads a repository's objects. A command can write those files, so
// each is hashed again, which git does not do: what a name stands for cannot be forged.
type Objects struct {
	dir      string
	hashSize int
	packs    []*pack
	listed   bool
	// trees and commits are those that have been read.
	trees   map[string]map[string]Item
	commits map[string]Commit
}

// OpenObjects opens nothing until an object is read. common is [Repo.CommonDir].
func OpenObjects(common string) *Objects {
	return &Objects{dir: filepath.Join(common, "objects"), hashSize: HashSize(common), trees: map[string]map[string]Item{}, commits: map[string]Commit{}}
}

// Close closes the packs.
func (o *Objects) Close() {
	for _, p := range o.packs {
		p.index.Close()
		p.data.Close()
	}
}

// Name returns the name that an object of this kind, such as "blob", has.
func (o *Objects) Name(kind string, data []byte) string {
	h := sha1.New()
	if o.hashSize == sha256.Size {
		h = sha256.New()
	}
	fmt.Fprintf(h, "%s %d\x00", kind, len(data))
	h.Write(data)
	return hex.EncodeToString(h.Sum(nil))
}

// Read returns an object's kind and content.
func (o *Objects) Read(name string) (kind string, data []byte, err error) {
	id, err := hex.DecodeString(name)
	if err != nil || len(id) != o.hashSize {
		return "", nil, errObject
	}
	if kind, data, err = o.readPacked(id); err != nil {
		kind, data, err = o.readLoose(name)
	}
	if err != nil || o.Name(kind, data) != name {
		return "", nil, errObject
	}
	return kind, data, nil
}

func (o *Objects) readLoose(name string) (kind string, data []byte, err error) {
	f, err := openRegular(filepath.Join(o.dir, name[:2], name[2:]))
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	if data, err = inflate(f); err != nil {
		return "", nil, err
	}
	header, data, _ := bytes.Cut(data, []byte{0})
	kind, _, _ = strings.Cut(string(header), " ")
	return kind, data, nil
}

func inflate(r io.Reader) ([]byte, error) {
	z, err := zlib.NewReader(io.LimitReader(r, 2*maxObject))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(z, maxObject)) // what is cut short has another hash
}
