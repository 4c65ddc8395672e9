package changes

import (
	"bufio"
	"io"

	"sbx/internal/checkpoint"
	"sbx/internal/inuse"
)

// maxPlanned is how many lines of a plan are shown.
const maxPlanned = 40

// Plan writes what undoing the changes will do, and which of the files are open.
func (p *Printer) Plan(w io.Writer, open []inuse.Use) error {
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
	for _, checkout := range p.Diff.OtherCheckouts {
		p.line(plain, "  keep     the branch, index and commits of the worktree %s", quote(checkout))
	}
	for _, branch := range p.Diff.Detached {
		p.line(plain, "  detach   HEAD, since another worktree is now on %s", quote(branch))
	}
	p.openFiles(open)
	return p.out.Flush()
}

// openFiles names every writer, since a yes accepts them, and as many readers as fit.
func (p *Printer) openFiles(uses []inuse.Use) {
	if len(uses) > 0 {
		p.line(bold, "These are open, and each program will go on with the old file until it is restarted:")
	}
	readers := 0
	for _, u := range uses {
		if u.Writing {
			p.line(red, "  %s: %s (process %d) writes to it, and what it writes afterwards is lost", quote(u.Path), quote(u.Command), u.PID)
		} else if readers++; readers <= maxPlanned {
			p.line(plain, "  %s: %s (process %d) reads it", quote(u.Path), quote(u.Command), u.PID)
		}
	}
	if readers > maxPlanned {
		p.line(plain, "  and %d more that are being read", readers-maxPlanned)
	}
}

func name(rel string, e *checkpoint.Entry) string {
	if e.Is(checkpoint.Dir) {
		rel += "/"
	}
	return quote(rel)
}
