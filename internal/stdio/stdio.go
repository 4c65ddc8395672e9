// Package stdio turns a command's readers and writers into descriptors.
package stdio

import (
	"errors"
	"io"
	"os"
	"reflect"
	"sync/atomic"
	"syscall"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	Files [3]*os.File
	// made are the Files that were opened here.
	made    []*os.File
	input   *os.File
	outputs []*Relay
	// inputErr is why the command's input was cut short.
	inputErr atomic.Pointer[error]
}

// Open uses files as they are, the null device for nil, and pipes for the rest.
func Open(stdin io.Reader, stdout, stderr io.Writer) (*Streams, error) {
	s := &Streams{}
	var errs [3]error
	s.Files[0], errs[0] = s.reader(stdin)
	s.Files[1], errs[1] = s.writer(stdout)
	if stderr != nil && reflect.TypeOf(stderr).Comparable() && stderr == stdout {
		s.Files[2] = s.Files[1]
	} else {
		s.Files[2], errs[2] = s.writer(stderr)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Streams) keep(f *os.File, err error) (*os.File, error) {
	s.made = append(s.made, f)
	return f, err
}

func (s *Streams) reader(from io.Reader) (*os.File, error) {
	if f, ok := from.(*os.File); ok {
		return f, nil
	} else if from == nil {
		return s.keep(os.Open(os.DevNull))
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.input = w
	go func() {
		defer w.Close()
		// The command need not read it all.
		if _, err := io.Copy(w, from); err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, os.ErrClosed) {
			s.inputErr.Store(&err)
		}
	}()
	return s.keep(r, nil)
}

func (s *Streams) writer(to io.Writer) (*os.File, error) {
	if f, ok := to.(*os.File); ok {
		return f, nil
	} else if to == nil {
		return s.keep(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.outputs = append(s.outputs, StartRelay(to, r, nil))
	return s.keep(w, nil)
}

// Started drops this process's copies of what the command now holds.
func (s *Streams) Started() {
	for _, f := range s.made {
		f.Close()
	}
	s.made = nil
}

// Close waits for the last of the output, but not for input, which may never come. Call it once the command has ended.
func (s *Streams) Close() error { return s.end((*Relay).Wait) }

// Leave is Close for a command that may have left processes running. What they write from now on is dropped.
func (s *Streams) Leave() error { return s.end((*Relay).Leave) }

func (s *Streams) end(finish func(*Relay) error) error {
	s.Started()
	s.input.Close()
	var errs []error
	if err := s.inputErr.Load(); err != nil {
		errs = append(errs, *err)
	}
	for _, r := range s.outputs {
		errs = append(errs, finish(r))
	}
	return errors.Join(errs...)
}
