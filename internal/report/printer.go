package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"sbx/internal/fspath"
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

// A Printer writes each refusal of one command once, as its [Weight] says. It is not safe for concurrent use.
type Printer struct {
	// Shown, if set, is told of each refusal that is written.
	Shown func(Event)

	w       io.Writer
	command string
	ignore  []string
	seen    map[string]bool
	// held are the minor refusals so far, and told the targets of all that have been printed.
	held []Event
	told []string
}

// NewPrinter returns a Printer that leaves out what silences name for the command.
func NewPrinter(w io.Writer, silences []profile.Silence, args []string) *Printer {
	p := &Printer{w: w, command: strings.Join(args, " "), seen: map[string]bool{}}
	for _, s := range silences {
		if s.Command == "*" || strings.Contains(p.command, s.Command) {
			p.ignore = append(p.ignore, s.Violation)
		}
	}
	return p
}

// Print takes in e, and writes it if it is a major refusal that the user has not heard of.
func (p *Printer) Print(e Event) {
	if e.Allowed() {
		return
	}
	switch weight := e.Weight(); {
	case weight == Major, e.Rule.Key == profile.Unlisted && e.Protocol != Loopback && strings.Contains(p.command, e.Host()):
		p.write(e)
	case weight == Minor && len(p.held) <= MaxLines && !slices.ContainsFunc(p.held, func(held Event) bool { return kindOf(held) == kindOf(e) }):
		p.held = append(p.held, e)
	}
}

// Failed writes the minor refusals, now that the command has failed. It then writes the
// suspects that they do not cover: what the command seems to have needed, and would have been refused.
func (p *Printer) Failed(suspects []Event) {
	for _, e := range p.held {
		p.write(e)
	}
	for _, e := range suspects {
		if !slices.ContainsFunc(p.told, func(target string) bool { return fspath.Within(target, e.Target) }) {
			p.write(e)
		}
	}
	p.held = nil
}

// kindOf is the same for refusals that one line stands for, such as those of the files in one directory.
func kindOf(e Event) string {
	switch {
	case e.Op == Write && e.Rule.Text != "":
		return e.Rule.String()
	case e.Op == Write && e.Rule.Key == profile.Ungranted:
		return e.Hint
	}
	return e.String()
}

// Ignores reports whether the settings keep e from being written. It is safe for concurrent use.
func (p *Printer) Ignores(e Event) bool { return p.silences("blocked " + e.String()) }

func (p *Printer) silences(line string) bool {
	return slices.ContainsFunc(p.ignore, func(s string) bool { return strings.Contains(line, s) })
}

func (p *Printer) write(e Event) {
	line := "blocked " + e.String()
	if e.Guessed {
		line = "probably " + line
	}
	if p.seen[kindOf(e)] || len(p.seen) > MaxLines || p.silences(line) {
		return
	}
	p.seen[kindOf(e)], p.told = true, append(p.told, e.Target)
	if len(p.seen) > MaxLines {
		Line(p.w, fmt.Sprintf("more was blocked; only the first %d refusals are shown", MaxLines), "--report FILE records them all")
		return
	}
	if p.Shown != nil {
		p.Shown(e)
	}
	Line(p.w, line, e.Hint)
}
