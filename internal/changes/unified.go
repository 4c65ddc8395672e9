package changes

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"sbx/internal/checkpoint"
	"sbx/internal/text"
)

// maxText is the size of the largest file that is compared line by line.
const maxText = 4 << 20

// A patch is a change in content.
type patch struct {
	// hunks are the lines of a unified diff, after its header.
	hunks []byte
	// opaque is "Binary" or "Large" if there can be none.
	opaque string
}

// hasContent reports whether git would know e as a file.
func hasContent(e *checkpoint.Entry) bool { return e.Is(checkpoint.File) || e.Is(checkpoint.Link) }

// sides splits a change of kind into a removal and an addition.
func sides(c *checkpoint.Change) []*checkpoint.Change {
	if c.Old == nil || c.New == nil || c.Old.Kind == c.New.Kind {
		return []*checkpoint.Change{c}
	}
	return []*checkpoint.Change{{Path: c.Path, Old: c.Old}, {Path: c.Path, New: c.New}}
}

func (p *Printer) patch(c *checkpoint.Change) (patch, error) {
	switch {
	case c.Old.Is(checkpoint.File) && c.New.Is(checkpoint.File) && c.Old.Hash == c.New.Hash:
		return patch{}, nil
	case c.Old != nil && c.Old.Size > maxText || c.New != nil && c.New.Size > maxText:
		return patch{opaque: "Large"}, nil
	}
	old, now, err := p.Diff.Contents(c)
	if err != nil {
		return patch{}, err
	}
	if c.Old.Is(checkpoint.Link) {
		old = []byte(c.Old.Target)
	}
	if c.New.Is(checkpoint.Link) {
		now = []byte(c.New.Target)
	}
	if bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(now, 0) >= 0 {
		return patch{opaque: "Binary"}, nil
	}
	_, hunks, _ := bytes.Cut(diff.Diff("a", old, "b", now), []byte("+++ b\n"))
	return patch{hunks: hunks}, nil
}

// each calls show for every change that can be shown, and names the others when it is done.
func (p *Printer) each(w io.Writer, folder func(item), show func(*checkpoint.Change, patch), end func()) error {
	p.out = bufio.NewWriter(w)
	var first error
	failed := 0
	fail := func(c *checkpoint.Change, err error) {
		if failed++; first == nil {
			first = fmt.Errorf("cannot compare %s: %w", c.Path, err)
		}
	}
	for it := range p.items(true) {
		if it.Change == nil {
			folder(it)
			continue
		}
		if errors.Is(it.Problem, checkpoint.ErrDamaged) {
			fail(it.Change, it.Problem)
			continue
		}
		for _, c := range sides(it.Change) {
			if patch, err := p.patch(c); err != nil {
				fail(c, err)
			} else {
				show(c, patch)
			}
		}
	}
	end()
	if failed > 1 {
		first = fmt.Errorf("%w (and %d more)", first, failed-1)
	}
	return errors.Join(first, p.out.Flush())
}

// Unified writes a diff that git apply and patch accept.
func (p *Printer) Unified(w io.Writer) error {
	return p.each(w, func(it item) { p.line(bold, "# %s: %s", quote(it.folder), it.summary()) }, p.unified, func() {})
}

func (it item) summary() string {
	if it.hidden {
		return "changed, and hidden from the sandbox"
	}
	return Count(it.count, "path") + " of git's own changed"
}

func gitMode(e *checkpoint.Entry) uint32 {
	if e.Kind == checkpoint.Link {
		return 0o120000
	}
	return 0o100000 | e.Mode
}

func (p *Printer) unified(c *checkpoint.Change, patch patch) {
	if !hasContent(c.Old) && !hasContent(c.New) {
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

// describe says what a change does, apart from its content.
func describe(c *checkpoint.Change) string {
	switch {
	case c.Old == nil:
		return "new " + noun(c.New.Kind)
	case c.New == nil:
		return "deleted " + noun(c.Old.Kind)
	case c.Old.Mode != c.New.Mode:
		return fmt.Sprintf("mode %04o to %04o", c.Old.Mode, c.New.Mode)
	}
	return ""
}

func noun(kind checkpoint.Kind) string {
	switch kind {
	case checkpoint.File:
		return "file"
	case checkpoint.Dir:
		return "directory"
	case checkpoint.Link:
		return "link"
	case checkpoint.FIFO:
		return "FIFO"
	case checkpoint.LeftOut:
		return "folder that is left out"
	case checkpoint.Unreadable:
		return "unreadable path"
	}
	return "socket or device"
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
	return p.each(w, func(it item) { row(it.folder, "", "", it.summary()) }, func(c *checkpoint.Change, patch patch) {
		if len(patch.hunks) == 0 {
			row(c.Path, "", "", strings.Trim(describe(c)+", "+strings.ToLower(patch.opaque), ", "))
			return
		}
		plus, minus := bytes.Count(patch.hunks, []byte("\n+")), bytes.Count(patch.hunks, []byte("\n-"))
		added, removed = added+plus, removed+minus
		row(c.Path, fmt.Sprintf("+%d", plus), fmt.Sprintf("-%d", minus), describe(c))
	}, func() {
		if paths > 0 {
			p.line(plain, "%s changed, %s added, %d removed", Count(paths, "path"), Count(added, "line"), removed)
		}
	})
}
