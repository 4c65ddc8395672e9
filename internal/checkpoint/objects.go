package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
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

// syncedSingly is how many objects are flushed one by one. For more, flushing the file system is quicker.
const syncedSingly = 32

// A batch adds objects for one checkpoint. It is safe for concurrent use. A nil batch only hashes.
type batch struct {
	store *Store

	mu      sync.Mutex
	written int
	// added are the objects that the store lacked, and size is the room that they take.
	added []Hash
	size  int64
}

// put stores data, unless a sound copy is there.
func (b *batch) put(data []byte) (Hash, error) {
	h := Hash(sha256.Sum256(data))
	if b == nil {
		return h, nil
	}
	_, _, err := b.keep(h, bytes.NewReader(data))
	return h, err
}

// putFile stores up to size bytes of f, and returns how many there were.
func (b *batch) putFile(f *os.File, size int64, meter io.Writer) (Hash, int64, error) {
	h, n, err := pour(meter, io.NewSectionReader(f, 0, size))
	if err != nil || b == nil {
		return h, n, err
	}
	stored, copied, err := b.keep(h, io.NewSectionReader(f, 0, n))
	if stored != h {
		return stored, copied, err // it changed between the two readings
	}
	return h, n, err
}

// keep stores r unless the store has what it is expected to hold. The object is named by what was really read.
func (b *batch) keep(expected Hash, r io.Reader) (Hash, int64, error) {
	if b.store.copyObject(io.Discard, expected) == nil {
		return expected, 0, nil
	}
	f, err := os.CreateTemp(b.store.path(tempDir), "")
	if err != nil {
		return Hash{}, 0, err
	}
	h, n, err := pour(&sparse{file: f}, r)
	path := b.store.objectPath(h)
	isNew := errors.Is(unix.Access(path, unix.F_OK), fs.ErrNotExist)

	b.mu.Lock()
	b.written++
	singly := b.written <= syncedSingly
	if isNew && err == nil {
		b.added, b.size = append(b.added, h), b.size+onDisk(n)
	}
	b.mu.Unlock()

	if err == nil && singly {
		err = unix.Fsync(int(f.Fd()))
	}
	return h, n, install(f, path, err)
}

// onDisk rounds up to whole blocks.
func onDisk(size int64) int64 { return (size + 4095) &^ 4095 }

// flush makes the objects outlast a loss of power.
func (b *batch) flush() error {
	if b.written <= syncedSingly {
		return nil
	}
	dir, err := nofollow.OpenTop(b.store.dir, nofollow.Read)
	if err != nil {
		return err
	}
	return errors.Join(dir.SyncAll(), dir.Close())
}

// abandon gives back the room that a failed checkpoint took.
func (b *batch) abandon() {
	for _, h := range b.added {
		os.Remove(b.store.objectPath(h))
	}
}
