package git

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"sort"
	"strings"
)

// From gitformat-pack(5), for version 2 of the index.
const (
	fanOutAt      = 8
	namesAt       = fanOutAt + 256*4
	largeOffset   = 1 << 31
	deltaByOffset = 6
	deltaByName   = 7
)

var packedKinds = [8]string{1: "commit", 2: "tree", 3: "blob", 4: "tag"}

// These bound the work that a command can cause. Git's chains are 50 long, or 250 after an aggressive gc.
const (
	maxPacks = 200
	maxChain = 300
)

type pack struct{ index, data *os.File }

func openRegular(path string) (*os.File, error) {
	f, err := openAtOnce(path)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, errObject
	}
	return f, nil
}

func (o *Objects) readPacked(id []byte) (kind string, data []byte, err error) {
	if !o.listed {
		o.listed = true
		o.openPacks()
	}
	for _, p := range o.packs {
		if offset, ok := p.find(id); ok {
			return p.read(offset, len(id), maxChain)
		}
	}
	return "", nil, errObject
}

func (o *Objects) openPacks() {
	entries, _ := os.ReadDir(filepath.Join(o.dir, "pack")) // there may be none
	for _, e := range entries {
		stem, isIndex := strings.CutSuffix(filepath.Join(o.dir, "pack", e.Name()), ".idx")
		if !isIndex || len(o.packs) == maxPacks {
			continue
		}
		index, err := openRegular(stem + ".idx")
		if err != nil {
			continue
		}
		if data, err := openRegular(stem + ".pack"); err == nil {
			o.packs = append(o.packs, &pack{index, data})
		} else {
			index.Close()
		}
	}
}

// at reads from the index. What is missing reads as zeros, and leads to no object with the right hash.
func (p *pack) at(offset int64, size int) []byte {
	buf := make([]byte, size)
	_, _ = p.index.ReadAt(buf, offset)
	return buf
}

func (p *pack) number(offset int64) int64 { return int64(binary.BigEndian.Uint32(p.at(offset, 4))) }

func (p *pack) find(id []byte) (offset int64, ok bool) {
	size, count := int64(len(id)), p.number(fanOutAt+255*4)
	first, end := int64(0), p.number(fanOutAt+4*int64(id[0]))
	if id[0] > 0 {
		first = p.number(fanOutAt + 4*int64(id[0]-1))
	}
	i, ok := sort.Find(int(end-first), func(i int) int { return bytes.Compare(id, p.at(namesAt+(first+int64(i))*size, len(id))) })
	if !ok {
		return 0, false
	}
	offsetsAt := namesAt + count*(size+4)
	if offset = p.number(offsetsAt + 4*(first+int64(i))); offset >= largeOffset {
		offset = int64(binary.BigEndian.Uint64(p.at(offsetsAt+4*count+8*(offset-largeOffset), 8)))
	}
	return offset, true
}

func (p *pack) read(offset int64, hashSize, chain int) (kind string, data []byte, err error) {
	if offset <= 0 || chain == 0 {
		return "", nil, errObject
	}
	r := bufio.NewReader(io.NewSectionReader(p.data, offset, 2*maxObject))
	next := func() byte { c, _ := r.ReadByte(); return c } // at the end, inflate fails
	c := next()
	form := c >> 4 & 7
	for c&0x80 != 0 { // the size, which the content shows as well
		c = next()
	}
	var baseAt int64
	switch form {
	case deltaByOffset:
		c = next()
		back := int64(c & 0x7f)
		for c&0x80 != 0 {
			c = next()
			back = (back+1)<<7 | int64(c&0x7f)
		}
		baseAt = offset - back
	case deltaByName:
		id := make([]byte, hashSize)
		_, _ = io.ReadFull(r, id)
		baseAt, _ = p.find(id)
	default:
		data, err = inflate(r)
		return packedKinds[form], data, err
	}
	kind, base, err := p.read(baseAt, hashSize, chain-1)
	if err == nil {
		data, err = inflate(r)
	}
	if err == nil {
		data, err = applyDelta(base, data)
	}
	return kind, data, err
}

func applyDelta(base, delta []byte) (result []byte, _ error) {
	r := bytes.NewBuffer(delta)
	for range 2 { // the two sizes
		if _, err := binary.ReadUvarint(r); err != nil {
			return nil, err
		}
	}
	// sparse reads a number of which only the bytes that present has a bit for are stored.
	sparse := func(present byte) (n int) {
		for i := range 4 {
			if present&(1<<i) != 0 {
				c, _ := r.ReadByte() // the result's hash shows if it was cut short
				n |= int(c) << (8 * i)
			}
		}
		return n
	}
	for r.Len() > 0 {
		op := r.Next(1)[0]
		if op&0x80 == 0 {
			result = append(result, r.Next(int(op))...)
			continue
		}
		from, size := sparse(op&0xf), sparse(op>>4&7)
		if size == 0 {
			size = 0x10000
		}
		if from+size > len(base) || len(result)+size > maxObject {
			return nil, errObject
		}
		result = append(result, base[from:from+size]...)
	}
	return result, nil
}
