// Package changes shows how a workspace differs from a checkpoint.
package changes

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"path"
	"strings"

	"sbx/internal/checkpoint"
	"sbx/internal/fspath"
	"sbx/internal/text"
	"sbx/profile"
)

// A Printer writes the changes of one Diff.
type Printer struct {
	Diff   *checkpoint.Diff
	Policy *profile.Policy
	// Terminal spells out the control characters in files, and Colour colours the lines.
	Terminal, Colour bool
	// InsideGit shows git's own files one by one.
	InsideGit bool

	out *bufio.Writer
}

// An item is a change or, if that is nil, a folder that stands for all the changes in it.
type item struct {
	*checkpoint.Change
	folder string
	hidden bool
	count  int
}

// A discretion says how the paths that the policy hides are shown.
type discretion bool

const (
	nameHidden discretion = false
	// sumUpHidden is for output with content, which may be read by an agent that could not read those files.
	sumUpHidden discretion = true
)

// items yields the changes, with git's own files summed up.
func (p *Printer) items(d discretion) iter.Seq[item] {
	return func(yield func(item) bool) {
		var open item
		for c := range p.Diff.Changes() {
			next := item{Change: c}
			if top := p.hiddenTop(c.Path); d == sumUpHidden && top != "" {
				next = item{folder: top, hidden: true}
			} else if top := gitTop(c.Path); top != "" && !p.InsideGit && c.Problem == nil {
				next = item{folder: top}
			}
			// A change that is shown from within a git directory does not end its sum.
			if open.folder != "" && next.folder != open.folder && (next.folder != "" || !fspath.Within(c.Path, open.folder)) {
				if !yield(open) {
					return
				}
				open = item{}
			}
			if next.folder != "" {
				next.count = open.count + 1
				open = next
			} else if !yield(next) {
				return
			}
		}
		if open.folder != "" {
			yield(open)
		}
	}
}

// hiddenTop returns the outermost path that hides rel with nothing open between them, or "".
func (p *Printer) hiddenTop(rel string) (top string) {
	for ; !p.Policy.Files.Rules.Read(path.Join(p.Policy.Places.Workspace, rel)).Allowed(); rel = path.Dir(rel) {
		top = rel
		if rel == "." {
			break
		}
	}
	return top
}

// gitTop returns the git directory that rel is in, unless rel can make git run a program.
func gitTop(rel string) string {
	before, rest, inside := strings.Cut("/"+rel, "/.git/")
	if !inside || strings.HasPrefix(path.Base(rest), "config") || path.Base(path.Dir(rest)) == "hooks" {
		return ""
	}
	return (before + "/.git")[1:]
}

type colour string

const (
	plain colour = ""
	bold  colour = "1"
	red   colour = "31"
	green colour = "32"
	cyan  colour = "36"
)

func (p *Printer) paint(c colour, s string) string {
	if !p.Colour || c == plain || s == "" {
		return s
	}
	return "\x1b[" + string(c) + "m" + s + "\x1b[m"
}

func (p *Printer) line(c colour, format string, args ...any) {
	fmt.Fprintln(p.out, p.paint(c, fmt.Sprintf(format, args...)))
}

// quote spells a name as git and patch do.
func quote(name string) string {
	if text.Escape(name) == name && !strings.ContainsAny(name, `"\`) {
		return name
	}
	quoted := []byte{'"'}
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted = append(quoted, '\\', b)
		case b < ' ' || b > '~':
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + `"`
}

// Count spells a number of things.
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Stat writes a line for each path, and the totals.
func (p *Printer) Stat(w io.Writer) error {
	var paths, added, removed int
	row := func(path, plus, minus, note string) {
		if note != "" {
			note = " (" + note + ")"
		}
		p.line(plain, "%s %s  %s%s", p.paint(green, fmt.Sprintf("%6s", plus)), p.paint(red, fmt.Sprintf("%6s", minus)), quote(path), note)
		paths++
	}
	folder := func(it item) { row(it.folder, "", "", it.summary()) }
	change := func(c *checkpoint.Change, patch patch) {
		if len(patch.hunks) == 0 {
			row(c.Path, "", "", strings.Trim(describe(c)+", "+strings.ToLower(patch.opaque), ", "))
			return
		}
		plus, minus := bytes.Count(patch.hunks, []byte("\n+")), bytes.Count(patch.hunks, []byte("\n-"))
		added, removed = added+plus, removed+minus
		row(c.Path, fmt.Sprintf("+%d", plus), fmt.Sprintf("-%d", minus), describe(c))
	}
	totals := func() {
		if paths > 0 {
			p.line(plain, "%s changed, %s added, %d removed", Count(paths, "path"), Count(added, "line"), removed)
		}
	}
	return p.each(w, folder, change, totals)
}
