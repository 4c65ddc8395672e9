package stdio

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
)

// A Relay copies from a pipe until every writer has closed it.
type Relay struct {
	pipe *os.File
	done chan struct{}

	// mu is held from a read until what it got has been written.
	mu  sync.Mutex
	to  io.Writer
	err error
	buf [32 << 10]byte
}

// StartRelay takes over pipe, which must not block. At the end it closes last too, unless that is nil.
func StartRelay(to io.Writer, pipe *os.File, last io.Closer) *Relay {
	r := &Relay{pipe: pipe, to: to, done: make(chan struct{})}
	raw, _ := pipe.SyscallConn() // it is open
	go func() {
		defer close(r.done)
		_ = raw.Read(func(fd uintptr) (ended bool) {
			for more := true; more; {
				r.mu.Lock()
				more, ended = r.copySome(fd)
				r.mu.Unlock()
			}
			return ended
		})
		pipe.Close()
		if last != nil {
			last.Close()
		}
	}()
	return r
}

func (r *Relay) copySome(fd uintptr) (more, ended bool) {
	n, err := syscall.Read(int(fd), r.buf[:])
	if n > 0 && r.err == nil {
		_, r.err = r.to.Write(r.buf[:n])
	}
	more = r.err == nil && (n > 0 || errors.Is(err, syscall.EINTR))
	return more, !more && (r.err != nil || !errors.Is(err, syscall.EAGAIN))
}

// Wait returns when the copy has ended, with the writer's error.
func (r *Relay) Wait() error {
	<-r.done
	return r.err
}

// Flush returns once all that is in the pipe now has been copied.
func (r *Relay) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush()
}

func (r *Relay) flush() {
	const mostInPipe = 1 << 20 // which ends the flush although a writer never rests
	if raw, err := r.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // if it is closed, all has been copied
			for more, i := true, 0; more && i < mostInPipe/len(r.buf); i++ {
				more, _ = r.copySome(fd)
			}
		})
	}
}

// Leave is Flush, but what comes later is dropped: closing the pipe would kill its writers.
func (r *Relay) Leave() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush()
	r.to = io.Discard
	return r.err
}
