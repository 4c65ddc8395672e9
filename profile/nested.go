package profile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// The search for nested repositories and configuration runs before every
// command, so it must not grow with the tree. It goes breadth first until its
// budget is spent. After that it looks only for ".git", and only near the top.
// What it finds can have a mount, and has its links and configuration followed.
// The rest is left to a Guard, and to [Policy.Searched].
const (
	defaultSearchDepth = 1
	searchBudget       = 4000 // directory entries
	directoryCost      = 16   // what opening a directory counts for
)

type searchItem struct {
	dir, root string
	// sure is how many more levels are searched whatever the budget.
	sure int
}

// searchNested returns the tops of the trees in which it has left out some directory.
func (b *builder) searchNested(working []string) (unfinished map[string]bool) {
	var queue []searchItem
	for _, dir := range working {
		queue = append(queue, searchItem{dir, dir, cmp.Or(b.Files.SearchDepth, defaultSearchDepth)})
	}
	for _, r := range b.rules.All() {
		if r.Effect == rules.GrantWrite && r.Scope != ScopeBuiltin && len(r.Glob) == 0 && r.Base != "/" && b.fs.Kind(r.Base) == fspath.Dir {
			queue = append(queue, searchItem{dir: r.Base, root: r.Base})
		}
	}
	roots, budget := len(queue), searchBudget
	seen, unfinished := map[string]bool{}, map[string]bool{}
	for i := 0; i < len(queue); i++ {
		item := queue[i]
		thorough := budget > 0 || i < roots
		unfinished[item.root] = unfinished[item.root] || !thorough
		if seen[item.dir] || !thorough && item.sure < 0 || b.rules.Access(item.dir) != rules.Writable {
			continue
		}
		seen[item.dir] = true
		if !thorough || !isSmall(item.dir) && i >= roots {
			unfinished[item.root] = true
			if b.fs.Kind(fspath.Child(item.dir, ".git")) != fspath.Absent {
				b.asNested(func() { b.protectCheckout(item.dir, "") })
			}
			if item.sure <= 0 || isLeaf(item.dir) {
				continue
			}
		}
		entries, err := fspath.ReadDir(item.dir)
		if errors.Is(err, fs.ErrPermission) {
			b.protect(item.dir) // an earlier command may have closed it to blind this search
		}
		budget -= directoryCost + len(entries)
		for _, e := range entries {
			switch name := e.Name(); {
			case name == ".git":
				b.asNested(func() { b.protectCheckout(item.dir, "") })
			case b.protectExisting(item.dir, name):
			case e.IsDir() && !rules.IsDependencyFolder(name):
				queue = append(queue, searchItem{fspath.Child(item.dir, name), item.root, item.sure - 1})
			}
		}
	}
	return unfinished
}

// protectExisting protects the names that exist and start with an entry of dir, and reports whether the entry is one itself.
func (b *builder) protectExisting(dir, entry string) bool {
	names := rules.NamesFrom(entry, rules.InProject)
	for _, name := range names {
		if target, _ := b.fs.Resolve(fspath.Child(dir, name)); name == entry || b.fs.Kind(target) != fspath.Absent {
			b.protect(fspath.Child(dir, name))
		}
	}
	return slices.Contains(names, entry)
}

// isSmall guesses from a directory's size whether listing it is quick.
func isSmall(dir string) bool {
	inputs.Note(dir, inputs.Entries)
	info, err := os.Lstat(dir)
	return err != nil || info.Size() <= 64<<10
}

// isLeaf reports whether dir is known to have no subdirectory, each of which would add a link to it.
func isLeaf(dir string) bool {
	inputs.Note(dir, inputs.Entries)
	var st syscall.Stat_t
	return syscall.Lstat(dir, &st) == nil && st.Nlink == 2
}
