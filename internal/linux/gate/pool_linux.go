package gate

import (
	"errors"
	"runtime"
	"sync"
)

// A pool has one worker for each call that is being served, and one more that waits for the next.
// The worker that receives a call serves it, since the kernel has woken it on the caller's processor.
// The kernel wakes all that wait, so those beyond the need are put to rest.
type pool struct {
	mu sync.Mutex
	// Of the active workers, serving have a call. The others are receiving, or about to.
	active, serving, resting int
	// wanted is how many have lately been needed, and peak how many since that was last worked out.
	wanted, peak, calls int
	// queue has the calls that came while no more could be served. A thread has one at most.
	queue []*notification
	// resume wakes a resting worker, with a call to serve or with nil.
	resume chan *notification
	// makeRoom gives each worker one of Go's processors. Without that, one that
	// has to wait for it would not be waiting for the next call.
	makeRoom func()
}

const (
	fewestWorkers = 2
	// review is after how many calls the pool may shrink.
	review = 256
)

// mostServing is enough that a few slow calls hold up no others. It leaves room in the threads that init has to spare.
func mostServing() int { return min(max(runtime.NumCPU(), 3), 7) }

func (g *Gate) startWorkers() {
	g.pool = pool{
		active: fewestWorkers, wanted: fewestWorkers, resume: make(chan *notification, mostServing()+1),
		makeRoom: sync.OnceFunc(func() { runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), mostServing()+2)) }),
	}
	for range fewestWorkers {
		go g.work(nil)
	}
}

// work is a worker's life. It serves n first, unless that is nil.
func (g *Gate) work(n *notification) {
	w := g.newWorker()
	for {
		for n != nil {
			reply := w.handle(n)
			// This comes first, as the caller often makes its next call before this thread runs again.
			next, rests := g.pool.finish()
			if reply(); rests {
				next = <-g.pool.resume
			}
			n = next
		}
		received, err := g.listener.receive()
		if errors.Is(err, errNoCallers) {
			return
		} else if err == nil && g.admit(&received, false) { // else the caller was interrupted or killed
			n = &received
		}
	}
}

// admit reports whether a call is to be served now, or has been queued. With delegate, it finds the call a worker.
func (g *Gate) admit(n *notification, delegate bool) bool {
	p := &g.pool
	p.mu.Lock()
	if p.serving == mostServing() {
		defer p.mu.Unlock()
		p.queue = append(p.queue, n)
		return false
	}
	p.serving++
	p.peak = max(p.peak, p.serving+1)
	p.wanted = max(p.wanted, p.peak)
	p.calls++
	grows, reviews := delegate || p.active == p.serving, p.calls%review == 0
	if reviews {
		p.wanted, p.peak = p.peak, 0
	}
	if !delegate {
		n = nil
	}
	if grows {
		if p.active++; p.resting > 0 {
			p.resting--
			p.resume <- n
		} else {
			go g.work(n)
		}
	}
	p.mu.Unlock()
	if grows || reviews {
		p.makeRoom()
	}
	return true
}

// finish returns a worker's next call. If there is none, it reports whether the worker is to rest.
func (p *pool) finish() (next *notification, rests bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) > 0 {
		next, p.queue = p.queue[0], p.queue[1:]
		return next, false
	}
	p.serving--
	if rests = p.active > max(p.wanted, p.serving+1); rests {
		p.active--
		p.resting++
	}
	return nil, rests
}
