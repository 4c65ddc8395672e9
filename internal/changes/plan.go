package changes

import (
	"bufio"
	"io"

	"sbx/internal/checkpoint"
)

// maxPlanned is how many lines of a plan are shown.
const maxPlanned = 40

// Plan writes what undoing the changes will do.
func (p *Printer) Plan(w io.Writer) error {
	p.out = bufio.NewWriter(w)
	shown, left := 0, 0
	for it := range p.items(nameHidden) {
		if it.Change != nil && it.Problem != nil {
			continue
		}
		// History going back is always worth its line.
		if shown >= maxPlanned && it.Change != nil {
			left++
			continue
		}
		shown++
		switch {
		case it.Change == nil:
			p.line(plain, "  revert   %s/ (%s of git's own, so commits and branches go back too)", quote(it.folder), Count(it.count, "path"))
		case it.Old == nil:
			p.line(red, "  remove   %s", name(it.Path, it.New))
		case it.New == nil:
			p.line(green, "  restore  %s", name(it.Path, it.Old))
		default:
			p.line(plain, "  revert   %s", name(it.Path, it.Old))
		}
	}
	if left > 0 {
		p.line(plain, "  and %d more, which `sbx diff %d --stat` lists", left, p.Diff.From.ID)
	}
	return p.out.Flush()
}

func name(rel string, e *checkpoint.Entry) string {
	if e.Is(checkpoint.Dir) {
		rel += "/"
	}
	return quote(rel)
}
