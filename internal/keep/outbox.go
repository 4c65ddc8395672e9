package keep

import (
	"sync"
	"time"

	"sbx/internal/backend"
)

// An outbox sends replies to one client, in order. Refusals of all commands pass through the same
// hands, so a client that has been stopped must not hold up whoever has something to tell it.
type outbox struct {
	to *backend.Channel
	// bell is nil unless the client has taken a shortcut.
	bell *bell

	mu      sync.Mutex
	waiting []letter
	// emptied is nil unless replies are being sent, and is closed when none is left.
	emptied chan struct{}
}

type letter struct {
	reply
	fds []int
}

const (
	// slowDownAt is how many replies wait before their sender does too, for up to patience.
	slowDownAt = 256
	patience   = time.Second
	// maxWaiting bounds the keeper's memory.
	maxWaiting = 50_000
)

// send is for a goroutine that serves this client alone, and may wait for it.
func (o *outbox) send(r reply, fds ...int) {
	if _, first := o.add(letter{r, fds}); first {
		o.drain()
	}
}

// post is for all others. It reports false, and drops the reply, if too many are waiting.
func (o *outbox) post(r reply) bool {
	o.mu.Lock()
	waiting := len(o.waiting)
	o.mu.Unlock()
	if waiting >= maxWaiting {
		return false
	}
	emptied, first := o.add(letter{reply: r})
	if first {
		go o.drain()
	} else if waiting == slowDownAt {
		select {
		case <-emptied:
		case <-time.After(patience):
		}
	}
	return true
}

// add reports whether the caller must drain.
func (o *outbox) add(l letter) (emptied <-chan struct{}, first bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting, first = append(o.waiting, l), o.emptied == nil; first {
		o.emptied = make(chan struct{})
	}
	return o.emptied, first
}

func (o *outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.waiting) > 0 {
		l := o.waiting[0]
		o.waiting = o.waiting[1:]
		o.mu.Unlock()
		_ = backend.Send(o.to, l.reply, l.fds...) // if the client has gone, its command is killed
		o.bell.follow(l.reply)
		o.mu.Lock()
	}
	close(o.emptied)
	o.waiting, o.emptied = nil, nil
}
