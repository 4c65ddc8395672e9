package changes

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/rogpeppe/go-internal/diff"

	"sbx/internal/checkpoint"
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
		failed++
		if first == nil {
			first = fmt.Errorf("cannot compare %s: %w", c.Path, err)
		}
	}
	for it := range p.items(sumUpHidden) {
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

func (it item) summary() string {
	if it.hidden {
		return "changed, and hidden from the sandbox"
	}
	return Count(it.count, "path") + " of git's own changed"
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
	case c.Old.Attrs != c.New.Attrs:
		return "extended attributes changed"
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
	case checkpoint.Untracked:
		return "file that is left out"
	case checkpoint.Unreadable:
		return "unreadable path"
	}
	return "socket or device"
}
