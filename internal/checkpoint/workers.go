package checkpoint

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// A workerPool shares out nested loops. Work that finds nobody idle is done on the
// spot, so a tree of any shape needs few goroutines and open directories.
type workerPool struct {
	busy   chan struct{}
	failed atomic.Pointer[error]
}

func newWorkerPool() *workerPool {
	return &workerPool{busy: make(chan struct{}, min(2*runtime.GOMAXPROCS(0), 16))}
}

// each calls do for 0 to n-1, in runs of step, until any call of the workerPool's has failed.
func (c *workerPool) each(n, step int, do func(i int) error) error {
	var started sync.WaitGroup
	run := func(from int) {
		for i := from; i < min(from+step, n) && c.failed.Load() == nil; i++ {
			if err := do(i); err != nil {
				c.fail(err)
			}
		}
	}
	for from := 0; from < n; from += step {
		if from+step < n && c.tryAcquire() {
			started.Go(func() { run(from); <-c.busy })
		} else {
			run(from)
		}
	}
	started.Wait()
	if err := c.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *workerPool) fail(err error) { c.failed.CompareAndSwap(nil, &err) }

func (c *workerPool) tryAcquire() bool {
	select {
	case c.busy <- struct{}{}:
		return true
	default:
		return false
	}
}
