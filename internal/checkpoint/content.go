package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// blockSize is the unit of holes. A hole is a run of aligned blocks of zeros,
// whether or not the file system stores them, so a hash depends on content alone.
const blockSize = 4096

var zeros [blockSize]byte

// A chunk is all of a file that is in memory at once.
type chunk [64 * blockSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// A sink takes a run of a file's data. What it is not given is zeros.
type sink func(data []byte, offset int64) error

func discard([]byte, int64) error { return nil }

func both(first, second sink) sink {
	return func(data []byte, offset int64) error {
		if err := first(data, offset); err != nil {
			return err
		}
		return second(data, offset)
	}
}

// A digest hashes content in a time that does not depend on its holes.
//
// Content without holes is named by its SHA-256. The rest is named by the
// SHA-512/256 of each hole's start and end, and then of the data's SHA-256.
// The second function keeps a file that spells out those bytes from sharing the name.
type digest struct {
	data, holes hash.Hash
	// end is where the last data ended.
	end int64
}

func (d *digest) add(data []byte, offset int64) {
	if offset > d.end {
		if d.holes == nil {
			d.holes = sha512.New512_256()
		}
		d.holes.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(d.end)), uint64(offset)))
	}
	d.data.Write(data)
	d.end = offset + int64(len(data))
}

func (d *digest) sum(size int64) Hash {
	if d.add(nil, size); d.holes == nil {
		return Hash(d.data.Sum(nil))
	}
	d.holes.Write(d.data.Sum(nil))
	return Hash(d.holes.Sum(nil))
}

// pour hashes up to size bytes of r, gives the data among them to a sink, and returns how many there were.
func pour(to sink, r io.ReaderAt, size int64) (Hash, int64, error) {
	buf := chunks.Get().(*chunk)
	defer chunks.Put(buf)
	d := digest{data: sha256.New()}
	var offset, dataEnd int64
	for offset < size {
		end := size
		// Only a file that has shown a hole is asked for the others, which spares the rest two calls.
		if f, ok := r.(*os.File); ok && (d.holes != nil || d.end < offset) {
			if offset >= dataEnd {
				offset, dataEnd = nextData(f, offset, size)
			}
			end = dataEnd
		}
		n, err := r.ReadAt(buf[:min(int64(len(buf)), end-offset)], offset)
		if errors.Is(err, io.EOF) {
			size = offset + int64(n)
		} else if err != nil {
			return Hash{}, 0, err
		}
		for rest := buf[:n]; len(rest) > 0; {
			run, isHole := firstRun(rest)
			if !isHole {
				d.add(run, offset)
				if err := to(run, offset); err != nil {
					return Hash{}, 0, err
				}
			}
			rest, offset = rest[len(run):], offset+int64(len(run))
		}
	}
	return d.sum(size), size, nil
}

// firstRun returns the blocks at the start of p that are all zeros, or all not.
func firstRun(p []byte) (run []byte, isHole bool) {
	isHole = bytes.HasPrefix(p, zeros[:])
	n := blockSize
	for n < len(p) && bytes.HasPrefix(p[n:], zeros[:]) == isHole {
		n += blockSize
	}
	return p[:min(n, len(p))], isHole
}

// nextData returns the first range of blocks, from offset on, that f may hold data in.
func nextData(f *os.File, offset, size int64) (start, end int64) {
	lastBlock := size &^ (blockSize - 1) // it is data if it is not whole
	start, err := f.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || err == nil && start >= lastBlock {
		return lastBlock, size
	} else if err != nil {
		return offset, size // the file system cannot tell
	}
	if end, err = f.Seek(start, unix.SEEK_HOLE); err != nil {
		end = size
	}
	return start &^ (blockSize - 1), min(onDisk(max(end, start+1)), size)
}

// onDisk rounds up to whole blocks.
func onDisk(size int64) int64 { return (size + blockSize - 1) &^ (blockSize - 1) }

// A fileWriter fills a new file, and leaves its holes unwritten.
type fileWriter struct {
	file *os.File
	// written counts the data, and end is where it stops.
	written, end int64
}

func (w *fileWriter) write(data []byte, offset int64) error {
	w.written, w.end = w.written+int64(len(data)), offset+int64(len(data))
	_, err := w.file.WriteAt(data, offset)
	return err
}

// finish adds the hole that the file may end in.
func (w *fileWriter) finish(size int64) error {
	if w.end == size {
		return nil
	}
	return w.file.Truncate(size)
}
