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
