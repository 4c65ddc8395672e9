// Package progress shows long work on a terminal, on one line that is wiped afterwards.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	delay = 500 * time.Millisecond
	every = 100 * time.Millisecond
	wipe  = "\r\x1b[K"
)

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	_, err := unix.IoctlGetWinsize(int(f.Fd()), unix.TIOCGWINSZ)
	return err == nil
}

// A Meter counts one step's work. It is safe for concurrent use.
type Meter struct {
	Files, Bytes atomic.Int64

	stop    chan struct{}
	stopped sync.WaitGroup
}

// Start shows what is going on if w is a terminal and it takes long. total is in bytes, or 0.
func Start(w io.Writer, what string, total int64) *Meter {
	m := &Meter{stop: make(chan struct{})}
	if IsTerminal(w) {
		m.stopped.Go(func() { m.show(w, what, total) })
	}
	return m
}

func (m *Meter) show(w io.Writer, what string, total int64) {
	for wait := delay; ; wait = every {
		select {
		case <-m.stop:
			if wait != delay {
				fmt.Fprint(w, wipe)
			}
			return
		case <-time.After(wait):
		}
		line := wipe + "sbx: " + what
		if n := m.Files.Load(); n > 0 {
			line += fmt.Sprintf(": %d files", n)
		}
		if total > 0 {
			line += fmt.Sprintf(", %s of %s", Size(m.Bytes.Load()), Size(total))
		}
		fmt.Fprint(w, line)
	}
}

// Stop wipes the line.
func (m *Meter) Stop() {
	close(m.stop)
	m.stopped.Wait()
}

// Size spells a number of bytes.
func Size(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%d KiB", (n+1023)>>10)
}
