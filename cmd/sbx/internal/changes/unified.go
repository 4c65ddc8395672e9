package changes

import (
	"io"
	"strings"

	"sbx/internal/checkpoint"
	"sbx/internal/text"
)

// hasContent reports whether git would know e as a file.
func hasContent(e *checkpoint.Entry) bool { return e.Is(checkpoint.File) || e.Is(checkpoint.Link) }

// Unified writes a diff that git apply and patch accept.
func (p *Printer) Unified(w io.Writer) error {
	return p.each(w, func(it item) { p.line(bold, "# %s: %s", quote(it.folder), it.summary()) }, p.unified, func() {})
}

func gitMode(e *checkpoint.Entry) uint32 {
	if e.Kind == checkpoint.Link {
		return 0o120000
	}
	return 0o100000 | e.Mode
}

func (p *Printer) unified(c *checkpoint.Change, patch patch) {
	onlyAttrs := c.Old.Is(checkpoint.File) && c.New.Is(checkpoint.File) && c.Old.Hash == c.New.Hash && c.Old.Mode == c.New.Mode
	if onlyAttrs || !hasContent(c.Old) && !hasContent(c.New) {
		p.line(bold, "# %s: %s", quote(c.Path), describe(c))
		return
	}
	from, to := quote("a/"+c.Path), quote("b/"+c.Path)
	p.line(bold, "diff --git %s %s", from, to)
	switch {
	case c.Old == nil:
		from = "/dev/null"
		p.line(bold, "new file mode %o", gitMode(c.New))
	case c.New == nil:
		to = "/dev/null"
		p.line(bold, "deleted file mode %o", gitMode(c.Old))
	case c.Old.Mode != c.New.Mode || c.Old.Kind == checkpoint.Link: // or patch would not know it for one
		p.line(bold, "old mode %o", gitMode(c.Old))
		p.line(bold, "new mode %o", gitMode(c.New))
	}
	if patch.opaque != "" {
		p.line(plain, "%s files %s and %s differ", patch.opaque, from, to)
	}
	if len(patch.hunks) == 0 {
		return
	}
	end := ""
	if strings.Contains(c.Path, " ") {
		end = "\t" // or patch takes the rest for a date
	}
	p.line(bold, "--- %s%s", from, end)
	p.line(bold, "+++ %s%s", to, end)
	for line := range strings.Lines(string(patch.hunks)) {
		colour := plain
		switch line[0] {
		case '@':
			colour = cyan
		case '-':
			colour = red
		case '+':
			colour = green
		}
		p.line(colour, "%s", p.inert(strings.TrimSuffix(line, "\n")))
	}
}

// inert keeps a file's line from controlling the terminal.
func (p *Printer) inert(line string) string {
	if !p.Terminal {
		return line
	}
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		cells[i] = text.Escape(cell)
	}
	return strings.Join(cells, "\t")
}
