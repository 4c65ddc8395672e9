package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
)

// ErrDamaged is the error for something in the store that is missing, or is not what was written.
var ErrDamaged = errors.New("its copy in the store is damaged")

// A chunk is all of a file that is in memory at once.
type chunk [256 << 10]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func (s *Store) objectPath(h Hash) string {
	name := h.String()
	return s.path(objectsDir + "/" + name[:2] + "/" + name[2:])
}

// pour copies r to w and hashes it.
func pour(w io.Writer, r io.Reader) (h Hash, n int64, err error) {
	buf := chunks.Get().(*chunk)
	defer chunks.Put(buf)
	sum := sha256.New()
	n, err = io.CopyBuffer(io.MultiWriter(sum, w), struct{ io.Reader }{r}, buf[:])
	return Hash(sum.Sum(nil)), n, err
}

// sparse writes a new file, and leaves holes for long runs of zeros.
type sparse struct {
	file *os.File
	size int64
}

func (w *sparse) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	if len(p) >= 4096 && p[0] == 0 && bytes.Equal(p[1:], p[:len(p)-1]) {
		return len(p), w.file.Truncate(w.size)
	}
	return w.file.WriteAt(p, w.size-int64(len(p)))
}

// copyObject writes an object to w. Only at the end is it known to be sound.
func (s *Store) copyObject(w io.Writer, h Hash) error {
	f, err := os.Open(s.objectPath(h))
	if errors.Is(err, fs.ErrNotExist) {
		return ErrDamaged
	} else if err != nil {
		return err
	}
	defer f.Close()
	found, _, err := pour(w, f)
	if err == nil && found != h {
		return ErrDamaged
	}
	return err
}

// object returns a small object that a checkpoint refers to.
func (s *Store) object(h Hash) ([]byte, error) {
	var data bytes.Buffer
	err := s.copyObject(&data, h)
	if errors.Is(err, ErrDamaged) {
		s.distrustCache()
	}
	return data.Bytes(), err
}

func (s *Store) listing(h Hash) ([]Entry, error) {
	data, err := s.object(h)
	if err != nil {
		return nil, err
	}
	entries, ok := parseListing(data)
	if !ok {
		return nil, ErrDamaged
	}
	return entries, nil
}
