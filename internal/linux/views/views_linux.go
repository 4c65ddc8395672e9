// Package views shows a sandbox the held copies of protected paths, and makes
// the commands' changes to those. It is the gate's [gate.Holder].
//
// Whatever it is asked, it writes only to the store, apart from placeholders and
// from removals that loosen nothing. Package held decides, outside, what becomes real.
package views

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/profile"
)

// Config is what a Holder works from.
type Config struct {
	Rules *rules.RuleSet
	// State is sbx's state directory, opened before it was hidden, and Store the way from there to the workspace's store.
	State int
	Store string
	// Watcher is given its say when a copy has been taken off. Lose is told if it could not protect what was beneath.
	Watcher *mount.Watcher
	Lose    func(error)
	Notify  func(profile.Notice)
	// SafeRemote judges a local path that a configuration gives as a remote.
	SafeRemote func(checkout, path string) bool
	// IsClone reports whether a directory that has or had a ".git" may take its settings with it when it goes.
	IsClone func(dir string) bool
	// Covered are the hidden files that package tracked has given a cover.
	Covered []string
}

// A Holder has the views of one sandbox.
type Holder struct {
	Config
	// awaitsGit is set if there may be something to do when a git starts.
	active, awaitsGit atomic.Bool
	// copies has the FileID of each view.
	copies sync.Map
	// checkouts has the [fspath.Identity] of each directory whose ".git" the commands have removed.
	checkouts sync.Map

	mu sync.Mutex
	// state is a writable mount of State that no command can reach, and store is in it.
	state int
	store held.Store
	views map[string]*view
	// removed are the files whose removal is held, and unlinked, by thread, those that git may be about to make again.
	removed  map[string]bool
	unlinked map[int]string
	// vanished has the mounts that take the removed files out of sight, while a git seeks them.
	vanished map[string]int
	// gits are by thread.
	gits map[int]*runningGit
	// emptied are the ordinary directories whose removal has only seemed to succeed.
	emptied map[string]bool
	// skipped are the hidden files that are not as git believes, and covered has them and the Covered, by the tops of their checkouts.
	skipped map[string]bool
	covered map[string]*checkout
	// exclusions, by the lists that they cover, have git ignore the files in excluded, which follows removed, skipped and gits.
	exclusions    map[string]exclusion
	excluded      []string
	listsAreStale bool
	// release ends the use of the store, and releaseLinks that of the placeholders of files.
	release, releaseLinks func()
	commands              int
}

// A view is a copy that is mounted on its root.
type view struct {
	*held.Root
	// tree is the mount, and real what it covers.
	tree, real int
	id         nofollow.FileID
	// onLink is set if it stands on a file's placeholder, and maker is then the thread that last changed it.
	onLink bool
	maker  int
}

// New opens nothing until there is something to hold.
func New(config Config) *Holder {
	return &Holder{
		Config: config, views: map[string]*view{}, removed: map[string]bool{}, emptied: map[string]bool{}, unlinked: map[int]string{},
		vanished: map[string]int{}, gits: map[int]*runningGit{}, exclusions: map[string]exclusion{},
		skipped: map[string]bool{}, covered: map[string]*checkout{},
	}
}

// SetRules replaces the rules. The gate must be judging no call.
func (h *Holder) SetRules(set *rules.RuleSet) {
	defer h.lock()()
	h.Rules = set
	for path, v := range h.views {
		if !v.Shows(set) {
			h.hideBeneath(path)
		}
	}
	maps.DeleteFunc(h.removed, func(path string, _ bool) bool { return set.HeldRoot(path) != path })
}

// IsActive implements [gate.Holder].
func (h *Holder) IsActive() bool { return h.active.Load() }

// Concerns implements [gate.Holder].
func (h *Holder) Concerns(path string) bool {
	return h.IsActive() || strings.Contains(path, "/.git/hooks/") || strings.HasSuffix(path, "/.git/config") || isList(path)
}

// IsCopy implements [gate.Holder].
func (h *Holder) IsCopy(id nofollow.FileID) bool { _, ok := h.copies.Load(id); return ok }

// Removing implements [gate.Holder].
func (h *Holder) Removing(path string) {
	if checkout, ok := strings.CutSuffix(path, "/.git"); ok && fspath.Exists(path) {
		h.checkouts.Store(checkout, fspath.Identity(checkout))
	}
}

// Starting implements [gate.Holder].
func (h *Holder) Starting(thread int) {
	hidden := h.Watcher.Hidden()
	if !h.awaitsGit.Load() && len(hidden) == 0 {
		return
	}
	args := argsOf(thread)
	defer h.lock()() // which also ends what was shown to a git that has just gone
	if command, _ := gitCommand(args); command == "" {
		return
	} else if h.mustMiss(args) {
		h.follow(thread).seeks = true
	}
	if paths := h.toIgnore(hidden, args); len(paths) > 0 {
		h.follow(thread).ignored = paths
	}
	h.coverTracked()
	h.listsAreStale = true // so that one which a command has changed is covered again
}

func (h *Holder) lock() (unlock func()) {
	h.mu.Lock()
	return func() {
		h.forgetEnded()
		h.vanishRemoved()
		h.updateLists()
		h.awaitsGit.Store(len(h.removed)+len(h.covered)+len(h.Covered) > 0)
		h.active.Store(len(h.views)+len(h.removed)+len(h.unlinked)+len(h.skipped) > 0)
		h.mu.Unlock()
	}
}

func (h *Holder) openState() (err error) {
	if h.store == "" {
		if h.state, err = mount.Writable(h.State, ""); err == nil {
			h.store = held.Store(gate.HandleOf(h.state) + "/" + h.Store)
		}
	}
	return err
}

// inStore runs use with the store's lock.
func (h *Holder) inStore(use func() error) error {
	if err := h.openState(); err != nil {
		return err
	}
	unlock, err := h.store.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if h.release == nil {
		if h.release, err = h.store.Use(); err != nil {
			return err
		}
	}
	return use()
}

// Begin shows what is held, before a command starts. The gate must be judging no call.
func (h *Holder) Begin() {
	defer h.lock()()
	if h.commands++; h.commands == 1 { // so that those which background processes have kept are brought up to date
		h.hideAll()
	}
	for _, c := range h.covered { // whose files may have been replaced, and have lost their covers
		c.index = unix.Stat_t{}
	}
	if len(h.removed) == 0 && held.Store(gate.HandleOf(h.State)+"/"+h.Store).IsEmpty() {
		return
	}
	err := h.inStore(func() error {
		for _, path := range h.store.Skipped() {
			h.keepCovered(path)
			h.skipped[path] = true
		}
		roots, _ := h.store.Roots() // the launcher tells of a damaged one
		// Another command is running, and the files that are still removed stay out of its sight.
		for path := range h.removed {
			if fspath.Exists(path) || !slices.ContainsFunc(roots, func(r *held.Root) bool { return r.Path == path && r.Removed && len(r.Base) > 0 }) {
				delete(h.removed, path)
				h.reappear(path)
			}
		}
		for _, r := range roots {
			if !h.removed[r.Path] && h.viewAt(r.Path) == nil && h.isRoot(r) {
				if c, err := r.Follow(h.Rules); err == nil && c.Differs(r) {
					_, _ = h.show(r, c.Same()) // likewise
				}
			}
		}
		return nil
	})
	if err != nil {
		h.Notify(profile.Notice{Text: "this command does not see the held changes: " + err.Error()})
	}
	if len(h.views)+len(h.removed)+len(h.skipped) == 0 {
		h.hideAll()
	}
}

// isRoot reports whether this sandbox's rules would have made r.
func (h *Holder) isRoot(r *held.Root) bool {
	return h.Rules.HeldRoot(r.Path) == r.Path || filepath.Base(r.Path) == rules.ClaudeDir && h.Rules.HeldRoot(r.Path+"/commands") == r.Path
}

// End comes after each command. The views stay for as long as anything runs in the sandbox, but for those of new files.
func (h *Holder) End(isBusy func() bool) {
	defer h.lock()()
	h.commands--
	h.finishUnlinks(func(thread int, _ string) bool { return !isAlive(thread) })
	if h.commands > 0 || h.release == nil {
		return
	} else if !isBusy() {
		h.hideAll()
		return
	}
	// A server may run for hours, and the user would see the placeholder all that time.
	inUse := false
	for _, v := range h.views {
		if v.onLink && v.maker != 0 && isAlive(v.maker) {
			inUse = true
		} else if v.onLink {
			h.hide(v)
		}
	}
	if !inUse {
		letGo(&h.releaseLinks)
	}
}

func (h *Holder) useLinks() (err error) {
	if h.releaseLinks == nil {
		h.releaseLinks, err = h.store.UseLinks()
	}
	return err
}

func letGo(release *func()) {
	if *release != nil {
		(*release)()
		*release = nil
	}
}

// hideAll lets the launcher tidy the store.
func (h *Holder) hideAll() {
	h.hideBeneath("/")
	clear(h.emptied)
	clear(h.removed)
	clear(h.skipped)
	h.showRealLists()
	letGo(&h.release)
	letGo(&h.releaseLinks)
}

// viewAt returns the view of the root at path, if it is still mounted there. It is not once the user has replaced or moved that.
func (h *Holder) viewAt(path string) *view {
	v := h.views[path]
	if v == nil {
		return nil
	}
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil || nofollow.IDOf(st) != v.id || st.Nlink == 0 {
		h.hide(v)
		return nil
	}
	return v
}

// viewOver returns the view whose copy has, or would have, path.
func (h *Holder) viewOver(path string) *view {
	for at := path; at != "/" && len(h.views) > 0; at = fspath.Parent(at) {
		if v := h.viewAt(at); v != nil {
			if slices.ContainsFunc(v.Through, func(name string) bool { return fspath.Within(fspath.Parent(path), at+"/"+name) }) {
				return nil
			}
			return v
		}
	}
	return nil
}

// load returns the root at path, with its copy up to date. Nothing may be mounted on it yet.
func (h *Holder) load(path string, isDir bool) (*held.Root, held.Comparison, error) {
	h.reappear(path)
	r, err := h.store.Root(path)
	if err == nil && (r == nil || r.Dir != isDir && len(r.Told) == 0) {
		r, err = h.store.NewRoot(path, isDir)
	}
	if err != nil || r.Dir != isDir {
		return nil, held.Comparison{}, errors.Join(err, gate.ErrNotHeld)
	}
	c, err := r.Follow(h.Rules)
	for _, n := range c.Notices {
		h.Notify(n)
	}
	if err == nil && !r.Shows(h.Rules) {
		err = gate.ErrNotHeld
	}
	return r, c, err
}

// maxShown bounds the mounts of one view.
const maxShown = 1000

// show mounts a root's copy. Over each file in same it mounts the real one again: a git that
// is running has noted their inodes, and would take a copy for a local change.
func (h *Holder) show(r *held.Root, same []string) (v *view, err error) {
	if r.Removed {
		if len(r.Base) > 0 {
			h.removed[r.Path] = true
		}
		return nil, nil
	} else if !r.Shows(h.Rules) {
		return nil, gate.ErrNotHeld
	}
	h.reappear(r.Path)
	v = &view{Root: r, onLink: !r.Dir && (!fspath.Exists(r.Path) || isPlaceholder(r.Path))}
	if v.onLink {
		if err = h.useLinks(); err != nil {
			return nil, err
		}
	}
	if v.tree, err = mount.Writable(h.State, h.Store+"/"+r.CopyName()); err != nil {
		return nil, err
	}
	v.id, _ = nofollow.IDOfFD(v.tree) // it is open
	h.copies.Store(v.id, true)
	_ = h.Watcher.Around(r.Path, false, func() { // it fails only with again
		if err = r.Prepare(); err != nil {
			return
		}
		if v.real, err = nofollow.OpenPath(unix.AT_FDCWD, r.Path, unix.O_PATH|unix.O_NOFOLLOW); err != nil {
			return
		}
		if err = mount.Cover(v.tree, v.real); err != nil {
			unix.Close(v.real)
			return
		}
		for _, name := range r.Through {
			_ = mount.Show(v.real, v.tree, name, true) // it has just been removed
		}
		for i := 0; r.Dir && i < min(len(same), maxShown); i++ {
			_ = mount.Show(v.real, v.tree, same[i], false) // the copy will do
		}
	})
	if err != nil {
		h.copies.Delete(v.id)
		unix.Close(v.tree)
		return nil, err
	}
	h.views[r.Path] = v
	delete(h.removed, r.Path)
	return v, nil
}

func (h *Holder) hide(v *view) {
	h.reappear(v.Path)
	if err := h.Watcher.Around(v.Path, true, func() { mount.Uncover(v.tree) }); err != nil {
		h.Lose(err)
	}
	unix.Close(v.tree)
	unix.Close(v.real)
	h.copies.Delete(v.id)
	delete(h.views, v.Path)
}

// hideBeneath takes off the views at and beneath dir, children first, and returns their paths, parents first.
func (h *Holder) hideBeneath(dir string) (paths []string) {
	h.reappear(dir)
	for path := range h.views {
		if fspath.Within(path, dir) {
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, fspath.Compare)
	for _, path := range slices.Backward(paths) {
		h.hide(h.views[path])
	}
	return paths
}

// Uncovered implements [gate.Holder].
func (h *Holder) Uncovered(e gate.Entry, call func() error) error {
	defer h.lock()()
	// Not by its path, since another sandbox may have moved a directory above it.
	if h.IsCopy(e.ID()) {
		return gate.ErrNotHeld
	}
	return call()
}

// Moving implements [gate.Holder].
func (h *Holder) Moving(from, to string) (done func(moved bool)) {
	defer h.lock()()
	if h.removed[from] { // so there is nothing to move
		return func(bool) {}
	} else if len(h.skipped) > 0 && strings.HasSuffix(from, "/index.lock") { // which a rebase reads again, with no new git
		return func(bool) {
			defer h.lock()()
			h.coverTracked()
		}
	}
	paths := h.hideBeneath(from)
	for path := range h.removed {
		if fspath.Within(path, from) {
			paths = append(paths, path)
			delete(h.removed, path)
		}
	}
	return func(moved bool) {
		defer h.lock()()
		if moved {
			h.moveSkipped(from, to)
		}
		if len(paths) == 0 {
			return
		}
		h.showAgain(paths, func(r *held.Root) error {
			if !moved || r.Path == from {
				return nil
			}
			return r.MoveTo(to + r.Path[len(from):])
		})
	}
}

// Aside runs the sweep, which must see the real files of each repository.
func (h *Holder) Aside(sweep func()) {
	defer h.lock()()
	var paths []string
	for path := range h.views {
		if strings.Contains(path, "/.git/") {
			paths = append(paths, h.hideBeneath(path)...)
		}
	}
	if sweep(); len(paths) > 0 {
		h.showAgain(paths, func(*held.Root) error { return nil })
	}
}

// showAgain mounts the views that were taken off, after update. One that it cannot is shown at the next command's start.
func (h *Holder) showAgain(paths []string, update func(*held.Root) error) {
	_ = h.inStore(func() error {
		for _, path := range paths {
			if r, err := h.store.Root(path); r != nil && err == nil && update(r) == nil && h.isRoot(r) && h.viewAt(r.Path) == nil {
				_, _ = h.show(r, nil)
			}
		}
		return nil
	})
}
