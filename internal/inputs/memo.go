// Package inputs keeps a result for as long as the files that it was worked out from stay as they were.
//
// Code that may run for a [Memo] looks at files only through this package, or through package fspath, which does.
// Each look first has the kernel watch the path, and every directory and link on the way to it. The kernel queues
// an event before the call that makes a change returns. So if the queue holds nothing about those paths when the
// result is next wanted, working it out again would give the same. No clock plays a part.
//
// Wherever the kernel cannot vouch for that, the result is worked out each time: on macOS, on a file system that
// others can change unseen, past the limits on watches, and in a process that has not called [Watch].
//
// A write through a shared mapping is seen only once the writer has let go of the file. So a Memo must not stand
// in for a look at what a sandboxed command has just done.
package inputs

import (
	"sync"
	"sync/atomic"
)

// A Memo holds one result. The zero Memo has none. It is for one goroutine at a time.
type Memo[T any] struct {
	value T
	from  *record
	// unwatched counts down the times for which no record is attempted, as the last one failed.
	unwatched int
}

// retryAfter spreads the cost of a record that is likely to fail again.
const retryAfter = 32

var (
	// turn is held by the one Memo that is making a record, which is current. Every goroutine's looks
	// go into that, so work may start others. The looks of strangers only end the result sooner.
	turn    sync.Mutex
	current atomic.Pointer[record]
)

// Get returns what work would. sameArguments says that all which work goes by, but for files, is as at the last call. An error is not kept.
func (m *Memo[T]) Get(sameArguments bool, work func() (T, error)) (value T, err error) {
	// If this is part of another Memo's work, that one needs to see the looks.
	if !turn.TryLock() {
		m.from.drop()
		*m = Memo[T]{}
		return work()
	}
	defer turn.Unlock()
	if sameArguments && m.from.holds() {
		return m.value, nil
	}
	m.from.drop()
	if *m = (Memo[T]{unwatched: max(0, m.unwatched-1)}); m.unwatched > 0 {
		return work()
	}
	r := begin()
	current.Store(r)
	value, err = work()
	current.Store(nil)
	if !r.finish() {
		m.unwatched = retryAfter
	} else if err != nil {
		r.drop()
	} else {
		m.value, m.from = value, r
	}
	return value, err
}
