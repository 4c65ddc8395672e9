package changes

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"sbx/internal/checkpoint"
)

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
