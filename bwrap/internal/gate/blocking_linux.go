package gate

import (
	"time"

	"golang.org/x/sys/unix"
)

// errRestart is ERESTARTSYS, which makes the kernel run the handler and then fail or repeat the call.
const errRestart = unix.Errno(512)

// checkEvery is how soon a blocked call notices a signal.
const checkEvery = 10 * time.Millisecond

// maxBlocked bounds the threads that a command can tie up in init.
const maxBlocked = 1000

// block answers with what call returns, without holding up other requests. If
// a signal comes first, the caller is interrupted and cancel should end the call.
func (r *request) block(key fileID, call func() answer, cancel func()) answer {
	total := 0
	for _, n := range r.waiting {
		total += n
	}
	if total >= maxBlocked {
		return result(unix.ENOMEM)
	}
	r.waiting[key]++
	n := *r.notification
	watcher := request{worker: &worker{Gate: r.Gate}, notification: &n}
	done := make(chan answer, 1)
	go func() { done <- call() }()
	go watcher.await(key, done, cancel)
	return later
}

func (r *request) await(key fileID, done chan answer, cancel func()) {
	leave := func() (last bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waiting[key]--
		if r.waiting[key] == 0 {
			delete(r.waiting, key)
		}
		return r.waiting[key] == 0
	}
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for {
		select {
		case a := <-done:
			leave()
			r.listener.answer(r.id, a)
			return
		case <-tick.C:
		}
		if r.listener.waits(r.id) && !r.signalled() {
			continue
		}
		if leave() { // cancelling would end the others' calls too
			cancel()
		}
		r.listener.answer(r.id, result(errRestart))
		if a := <-done; a.kind == answerFD {
			unix.Close(a.fd)
		}
		return
	}
}

// signalled reports whether a signal is waiting for the calling thread.
func (r *request) signalled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	field := func(name string, base int) uint64 {
		value, _ := r.statusField(name, base) // 0 if the thread has gone
		return value
	}
	pending := field("SigPnd", 16)
	// The kernel gives a process's signal to its first thread if it can.
	if field("Tgid", 10) == uint64(r.tid) {
		pending |= field("ShdPnd", 16)
	}
	return pending&^field("SigBlk", 16) != 0
}

// openSlowly opens a FIFO that waits for a reader, or a file that waits for a lease.
func (r *request) openSlowly(f file, again, flags int) answer {
	var err error
	if f.fd, err = unix.FcntlInt(uintptr(f.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return result(err)
	}
	ownFDs, ended := r.ownFDs, make(chan struct{})
	held := make(chan struct{}, 1) // whoever has it may use f.fd
	return r.block(idOf(f.Stat_t), func() answer {
		fd, err := unix.Openat(ownFDs, f.reopen(), again, 0)
		close(ended)
		held <- struct{}{}
		unix.Close(f.fd)
		return descriptor(fd, err, flags)
	}, func() {
		select {
		case <-ended:
		case held <- struct{}{}:
			if reader, err := unix.Openat(ownFDs, f.reopen(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
				unix.Close(reader)
			}
			<-held
		}
	})
}
