package checkpoint

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"sbx/internal/inuse"
	"sbx/profile"
)

// openFiles returns the uses of the files that undoing the changes would replace or remove.
func (d *Diff) openFiles() ([]inuse.Use, error) {
	var paths []string
	for c := range d.Changes() {
		if c.Problem == nil && c.New.Is(File) {
			paths = append(paths, path.Join(d.scan.roots[0].Name, c.Path))
		}
	}
	uses, err := inuse.Find(paths)
	if err != nil {
		return nil, fmt.Errorf("cannot tell which files are open: %w", err)
	}
	for i := range uses {
		uses[i].Path = d.scan.shorten(uses[i].Path)
	}
	return uses, nil
}

var errOpen = errors.New("open for writing")

// checkWriters refuses to take a file from under a program that writes to it,
// unless it is among those accepted. The program would go on with the old file,
// which has no name any more, and all that it wrote from then on would be lost.
func (d *Diff) checkWriters(accepted []inuse.Use) error {
	uses, err := d.openFiles()
	for _, u := range uses {
		if u.Writing && !slices.Contains(accepted, u) {
			return &profile.Error{
				Err:  fmt.Errorf("nothing was restored, because %s (process %d) has %s %w", u.Command, u.PID, u.Path, errOpen),
				Hint: "stop it first, or name other paths after --; with --force, what it writes afterwards is lost",
			}
		}
	}
	return err
}
