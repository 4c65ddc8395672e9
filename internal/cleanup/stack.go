// Package cleanup undoes set-up in the reverse of its order, however far that got, and prunes what old runs have left.
package cleanup

import (
	"errors"
	"io"
	"slices"
)

// A Stack holds what is to be undone. The zero value is empty.
type Stack []func() error

// Push adds a step.
func (s *Stack) Push(undo func() error) { *s = append(*s, undo) }

// Do adds a step that cannot fail.
func (s *Stack) Do(undo func()) { s.Push(func() error { undo(); return nil }) }

// Close adds the closing of something that was only read or has nothing to flush, so its error is of no use.
func (s *Stack) Close(c io.Closer) { s.Do(func() { c.Close() }) }

// Run takes every step, the last first, and empties the stack.
func (s *Stack) Run() (err error) {
	steps := *s
	*s = nil
	for _, undo := range slices.Backward(steps) {
		err = errors.Join(err, undo())
	}
	return err
}
