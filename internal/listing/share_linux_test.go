package listing

import (
	"fmt"
	"os"
	"testing"

	"sbx/internal/fspath"
)

func TestWatchersShareTheAllowance(t *testing.T) {
	top, state := t.TempDir(), t.TempDir()
	defer func(real string) { marksLimit = real }(marksLimit)
	marksLimit = state + "/limit"
	if err := os.WriteFile(marksLimit, fmt.Appendln(nil, 4*marksPerLot), 0o600); err != nil {
		t.Fatal(err)
	}
	const dirs = 2 * marksPerLot
	for i := range dirs - 1 {
		if err := os.Mkdir(fmt.Sprint(top, "/", i), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	// search returns how many directories it could pass over, and how many entries the others have.
	search := func(name string) (barren, entries int) {
		tree, all := OpenWatched(state+"/listings/"+name), Filter{Picks: func(fspath.Entry) bool { return true }}
		defer tree.Close()
		if !tree.IsWatched() {
			t.Skip("there is no fanotify here")
		}
		parent := tree.Update(tree.Top, top, Untouched, all)
		if parent == Barren {
			return dirs, 0
		}
		for i := range tree.Top.Entries {
			e := &tree.Top.Entries[i]
			if tree.Update(tree.Top.Enter(e), top+"/"+e.Name, parent, all) == Barren {
				barren++
			}
			entries += e.Below.Total
		}
		return barren, entries
	}
	for i, want := range []int{dirs, marksPerLot - 1, 0} {
		search(fmt.Sprint(i))
		if barren, _ := search(fmt.Sprint(i)); barren != want {
			t.Errorf("search %d passed over %d directories, want %d", i, barren, want)
		}
	}
	for i := range dirs - 1 {
		if err := os.WriteFile(fmt.Sprint(top, "/", i, "/new"), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 3 {
		if _, entries := search(fmt.Sprint(i)); entries != dirs-1 {
			t.Errorf("search %d saw %d of the new files", i, entries)
		}
	}
	for range maxIdle + 1 { // by when the others have given up their marks
		search("2")
	}
	if barren, _ := search("2"); barren != dirs {
		t.Errorf("with room again, it passed over %d directories", barren)
	}
}
