package seatbelt

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sbx/internal/text"
	"sbx/profile"
)

// maxString is a little under the length past which one string spoils the whole profile.
const maxString = 1000

// A filter is one SBPL filter. The empty one matches nothing.
type filter string

func named(kind, value string) filter { return filter("(" + kind + " " + quote(value) + ")") }

func each(kind, prefix, names string) (filters []filter) {
	for name := range strings.FieldsSeq(names) {
		filters = append(filters, named(kind, prefix+name))
	}
	return filters
}

func present(filters []filter) []filter {
	return slices.DeleteFunc(slices.Clone(filters), func(f filter) bool { return f == "" })
}

func combine(how string, filters []filter) filter {
	switch len(filters) {
	case 0:
		return ""
	case 1:
		return filters[0]
	}
	var b strings.Builder
	for _, f := range filters {
		b.WriteString("\n  " + indent(f))
	}
	return filter("(" + how + b.String() + ")")
}

// indent leaves strings alone, since quote writes no line break.
func indent(f filter) string { return strings.ReplaceAll(string(f), "\n", "\n  ") }

func anyOf(filters ...filter) filter { return combine("require-any", present(filters)) }

func allOf(filters ...filter) filter {
	if slices.Contains(filters, "") {
		return ""
	}
	return combine("require-all", filters)
}

// unless matches what f does and none of the exceptions do.
func (f filter) unless(exceptions ...filter) filter {
	if f == "" {
		return ""
	}
	all := []filter{f}
	for _, e := range present(exceptions) {
		all = append(all, "(require-not "+e+")")
	}
	return combine("require-all", all)
}

// quote writes s as a Scheme string on one line.
func quote(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + s[:n])
		case r == '\n':
			b.WriteString(`\n`)
		case unicode.IsControl(r) || r == utf8.RuneError && n == 1:
			for i := range n {
				fmt.Fprintf(&b, `\x%02x`, s[i])
			}
		default:
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return `"` + b.String() + `"`
}

// A writer builds a profile. Every rule has a reason, which goes above it.
type writer struct {
	strings.Builder
	policy *profile.Policy
	run    Run
	// err is the first rule that could not be written.
	err error
}

func (w *writer) section(title string) { w.WriteString("\n;;; " + title + "\n") }

func (w *writer) rule(reason, head string, filters []filter) {
	w.WriteString("; " + text.Escape(reason) + "\n(" + head)
	for _, f := range filters {
		if len(filters) == 1 && !strings.Contains(string(f), "\n") {
			w.WriteString(" " + string(f))
		} else {
			w.WriteString("\n  " + indent(f))
		}
	}
	if strings.HasPrefix(head, "deny") && w.run.Tag != "" {
		w.WriteString(" (with message " + quote(w.run.Tag) + ")")
	}
	w.WriteString(")\n")
}

// always writes a rule with no filter, which matches everything.
func (w *writer) always(reason, head string) { w.rule(reason, head, nil) }

// allow writes nothing if no filter is left, and nor does deny.
func (w *writer) allow(reason, operations string, filters ...filter) {
	if filters = present(filters); len(filters) > 0 {
		w.rule(reason, "allow "+operations, filters)
	}
}

func (w *writer) deny(reason, operations string, filters ...filter) {
	if filters = present(filters); len(filters) > 0 {
		w.rule(reason, "deny "+operations, filters)
	}
}

// bounded is named, for a value that comes from the settings.
func (w *writer) bounded(kind, value string) filter {
	if len(value) > maxString {
		w.fail(fmt.Errorf("%.60q... is too long for Seatbelt, which takes %d bytes", value, maxString))
	}
	return named(kind, value)
}

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = &profile.Error{Err: err, Hint: "name a directory higher up, or simplify the glob"}
	}
}
