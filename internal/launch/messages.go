package launch

import (
	"io"
	"sync"
	"sync/atomic"

	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A messenger tells the user and the observer what happens, one thing at a time.
type messenger struct {
	// out, printer and watcher may each be nil.
	out     io.Writer
	printer *report.Printer
	watcher func(report.Event)
	// terminal is the user's, once it is being relayed.
	terminal atomic.Pointer[terminal.Terminal]
	mu       sync.Mutex
}

func newMessenger(o Options) *messenger {
	m := &messenger{out: o.Messages, watcher: o.Observe}
	if o.Messages != nil && !o.Quiet {
		m.printer = report.NewPrinter(o.Messages, o.Policy.IgnoreViolations, o.Command.Args)
	}
	return m
}

// say runs write, which uses out, when the terminal is free.
func (m *messenger) say(write func()) {
	locked := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		write()
	}
	if t := m.terminal.Load(); t != nil {
		t.Print(locked)
	} else {
		locked()
	}
}

func (m *messenger) notify(n profile.Notice) {
	if m.out != nil {
		m.say(func() { report.Line(m.out, n.Text, n.Hint) })
	}
}

func (m *messenger) observe(e report.Event) {
	if m.watcher != nil {
		m.mu.Lock()
		m.watcher(e)
		m.mu.Unlock()
	}
	if m.printer != nil && !e.Allowed() {
		m.say(func() { m.printer.Print(e) })
	}
}

// observer returns observe, or nil if nobody would hear of an event.
func (m *messenger) observer() func(report.Event) {
	if m.watcher == nil && m.printer == nil {
		return nil
	}
	return m.observe
}
