package checkpoint

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// syncedSingly is how many objects are flushed one by one. For more, flushing the file system is quicker.
const syncedSingly = 32

// largeFile is the size from which a file is worth a system call that spares copying it, or waiting for it.
const largeFile = 64 << 10

// A batch adds objects for one checkpoint. It is safe for concurrent use. A nil batch only hashes.
type batch struct {
	store *Store
	// isFirst is set if the store is empty, so that no file need be hashed to see whether it is there.
	isFirst bool
	// cannotClone is set once the file system has refused.
	cannotClone atomic.Bool

	mu      sync.Mutex
	written int
	// added are the objects that the store lacked, and size is the room that they take.
	added []Hash
	size  int64
}

// put stores data whose hash is h, unless a sound copy is there.
func (b *batch) put(h Hash, data []byte) error {
	if b == nil || b.store.checkObject(h) == nil {
		return nil
	}
	_, _, err := b.add(discard, bytes.NewReader(data), int64(len(data)))
	return err
}

// putFile stores up to size bytes of f, unless a sound copy is there, and
// returns how many there were. watch sees the data each time that it is read.
func (b *batch) putFile(f *os.File, size int64, watch sink) (Hash, int64, error) {
	if b != nil && b.isFirst {
		return b.add(watch, f, size)
	}
	h, n, err := pour(watch, f, size)
	if err != nil || b == nil {
		return h, n, err
	}
	if _, _, err := b.store.pourObject(watch, h); err == nil || errors.Is(err, errLate) {
		return h, n, err
	}
	return b.add(watch, f, n)
}

// add stores r. The object is named by what was really read, as a file may have changed since it was hashed.
func (b *batch) add(watch sink, r io.ReaderAt, size int64) (Hash, int64, error) {
	f, err := os.CreateTemp(b.store.path(tempDir), "")
	if err != nil {
		return Hash{}, 0, err
	}
	h, n, room, err := b.fill(f, watch, r, size)
	path := b.store.objectPath(h)
	isNew := errors.Is(unix.Access(path, unix.F_OK), fs.ErrNotExist)

	b.mu.Lock()
	b.written++
	singly := b.written <= syncedSingly
	if isNew && err == nil {
		b.added, b.size = append(b.added, h), b.size+onDisk(room)
	}
	b.mu.Unlock()

	if err == nil && singly {
		err = unix.Fsync(int(f.Fd()))
	} else if n >= largeFile {
		watchMappings(f) // which starts the disk on it, while the rest is being hashed
	}
	return h, n, install(f, path, err)
}

// fill gives a new file up to size bytes of r. It returns their hash, their number, and how many of them are no hole.
func (b *batch) fill(f *os.File, watch sink, r io.ReaderAt, size int64) (h Hash, n, data int64, err error) {
	if source, ok := r.(*os.File); ok && size >= largeFile && !b.cannotClone.Load() {
		// A clone shares its blocks with the file until one of them changes. It is the clone that is hashed, since that cannot.
		if err := clone(f, source); err == nil {
			h, n, err = pour(both(watch, func(run []byte, _ int64) error { data += int64(len(run)); return nil }), f, size)
			return h, n, data, errors.Join(err, f.Truncate(n)) // the file may have grown
		} else if err := f.Truncate(0); err != nil {
			return h, 0, 0, err
		}
		b.cannotClone.Store(true)
	}
	w := fileWriter{file: f}
	if h, n, err = pour(both(watch, w.write), r, size); err == nil {
		err = w.finish(n)
	}
	return h, n, w.written, err
}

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
