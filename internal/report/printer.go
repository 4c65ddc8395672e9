package report

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/text"
	"sbx/profile"
)

// MaxLines is how many refusals one run prints.
const MaxLines = 20

// Line writes one message and its hint, if it has one. Whatever they quote stays text.
func Line(w io.Writer, message, hint string) {
	line := "sbx: " + text.Escape(message) + "\n"
	if hint != "" {
		line += "sbx: hint: " + text.Escape(hint) + "\n"
	}
	_, _ = io.WriteString(w, line) // there is nowhere else to say it
}

// Notices writes a [Line] for each.
func Notices(w io.Writer, notices []profile.Notice) {
	for _, n := range notices {
		Line(w, n.Text, n.Hint)
	}
}

// A Printer writes each refusal once. It is not safe for concurrent use.
type Printer struct {
	w      io.Writer
	ignore []string
	seen   map[string]bool
}

// NewPrinter returns a Printer that leaves out what silences name for the command.
func NewPrinter(w io.Writer, silences []profile.Silence, args []string) *Printer {
	p := &Printer{w: w, seen: map[string]bool{}}
	command := strings.Join(args, " ")
	for _, s := range silences {
		if s.Command == "*" || strings.Contains(command, s.Command) {
			p.ignore = append(p.ignore, s.Violation)
		}
	}
	return p
}

// IsNoise reports whether e is a write that tools try on every run, and do not mind failing.
func IsNoise(e Event) bool {
	name := filepath.Base(e.Target)
	bytecode := strings.Contains(e.Target, "/__pycache__")
	telemetry := strings.Contains(e.Target, "/go/telemetry") || name == ".config" // which Go makes for it, if it is missing
	history := name[0] == '.' && strings.Contains(name, "_history") ||
		strings.HasPrefix(name, ".vimin") || strings.HasPrefix(name, ".lessh") || strings.HasPrefix(name, ".zcompdump")
	return e.Op == Write && (bytecode || telemetry || history)
}

// Print writes e if it is a refusal that the user has not heard of.
func (p *Printer) Print(e Event) {
	key := e.String()
	if e.Op == Write && e.Rule.Text != "" {
		key = e.Rule.String() // one line for a protected directory, not one for each file
	}
	if e.Allowed() || IsNoise(e) || p.seen[key] || len(p.seen) > MaxLines {
		return
	}
	line := "blocked " + e.String()
	if slices.ContainsFunc(p.ignore, func(s string) bool { return strings.Contains(line, s) }) {
		return
	}
	p.seen[key] = true
	if len(p.seen) > MaxLines {
		Line(p.w, fmt.Sprintf("more was blocked; only the first %d refusals are shown", MaxLines), "--report FILE records them all")
		return
	}
	Line(p.w, line, e.Hint)
}
