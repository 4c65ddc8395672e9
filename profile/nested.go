package profile

import (
	"cmp"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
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
	// listed is set if it has been listed ahead of its turn.
	listed  bool
	entries []fs.DirEntry
}

// searchNested returns the tops of the trees in which it has left out some directory.
func (b *builder) searchNested(working []string) (unfinished map[string]bool) {
	var queue []searchItem
	for _, dir := range working {
		queue = append(queue, searchItem{dir: dir, root: dir, sure: cmp.Or(b.Files.SearchDepth, defaultSearchDepth)})
	}
	for _, r := range b.rules.All() {
		if r.Effect == rules.GrantWrite && r.Scope != ScopeBuiltin && len(r.Glob) == 0 && r.Base != "/" && b.fs.Kind(r.Base) == fspath.Dir {
			queue = append(queue, searchItem{dir: r.Base, root: r.Base})
		}
	}
	roots, budget := len(queue), searchBudget
	seen, unfinished := map[string]bool{}, map[string]bool{}
	for i, ahead := 0, roots; i < len(queue); i++ {
		if i >= ahead && budget > 0 {
			ahead = min(len(queue), i+1+budget/(3*directoryCost)) // few more than the budget will cover
			b.listAhead(queue[i:ahead])
		}
		item := queue[i]
		thorough := budget > 0 || i < roots
		unfinished[item.root] = unfinished[item.root] || !thorough
		if seen[item.dir] || !thorough && item.sure < 0 || b.rules.Access(item.dir) != rules.Writable {
			continue
		}
		seen[item.dir] = true
		if !thorough || i >= roots && !item.listed && !isSmall(item.dir) {
			unfinished[item.root] = true
			if b.fs.Kind(fspath.Child(item.dir, ".git")) != fspath.Absent {
				b.asNested(func() { b.protectCheckout(item.dir, "") })
			}
			if item.sure <= 0 || isLeaf(item.dir) {
				continue
			}
		}
		if !item.listed {
			var err error
			if item.entries, err = fspath.ReadDir(item.dir); errors.Is(err, fs.ErrPermission) {
				b.protect(item.dir) // an earlier command may have closed it to blind this search
			}
		}
		budget -= directoryCost + len(item.entries)
		for _, e := range item.entries {
			switch name := e.Name(); {
			case name == ".git":
				b.asNested(func() { b.protectCheckout(item.dir, "") })
			case b.protectExisting(item.dir, name):
			case e.IsDir() && !rules.IsDependencyFolder(name):
				queue = append(queue, searchItem{dir: fspath.Child(item.dir, name), root: item.root, sure: item.sure - 1})
			}
		}
	}
	return unfinished
}

// listAhead lists the small ones side by side, since nearly all of the search's time is the kernel's.
func (b *builder) listAhead(items []searchItem) {
	const worthAThread = 8
	var next atomic.Int64
	list := func() {
		for i := int(next.Add(1)); i <= len(items); i = int(next.Add(1)) {
			if item := &items[i-1]; b.rules.Access(item.dir) == rules.Writable && isSmall(item.dir) {
				var err error
				item.entries, err = fspath.ReadDir(item.dir)
				item.listed = err == nil
			}
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(items)/worthAThread) {
		others.Go(list)
	}
	list()
	others.Wait()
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
	var st syscall.Stat_t
	return syscall.Lstat(dir, &st) != nil || st.Size <= 64<<10
}

// isLeaf reports whether dir is known to have no subdirectory, each of which would add a link to it.
func isLeaf(dir string) bool {
	inputs.Note(dir, inputs.Entries)
	var st syscall.Stat_t
	return syscall.Lstat(dir, &st) == nil && st.Nlink == 2
}
