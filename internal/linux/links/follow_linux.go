package links

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// The first command waits for the copies, and each later one for a look at them, so they are bounded.
var (
	// entryAllowance is for a new copy. One that has been made may grow to twice that.
	entryAllowance = allowance{16 << 20, 1000}
	// totalAllowance is for all the files that stand alone, and again for all the directories. The newest come first.
	totalAllowance = allowance{32 << 20, 2000}
)

// A Mounter shows what is too large to copy. rel is a path from the top of both directories.
type Mounter interface {
	// Mount puts the host's entry on the private one of that name, which is of the same kind.
	Mount(rel string) error
	Unmount(rel string)
}

// ErrHoldsMount is a [Mounter]'s answer for a directory that it can show only entry by entry.
var ErrHoldsMount = errors.New("it has a mount in it")

// A Follower keeps a private directory in step with the host's.
type Follower struct {
	// Drafts is a directory on the same mount that no command can see. It also holds the records.
	Drafts int
	// Mounter is nil without capabilities.
	Mounter Mounter

	top *record
	// dirty is set while the records differ from those on disk.
	dirty bool
	// loose and trees are what this look has left of totalAllowance.
	loose, trees allowance
}

// A place is a directory that both sides have, with the records of its entries.
type place struct {
	Pair
	*record
	// rel is its path from the top, with a final slash unless it is the top.
	rel string
}

// Follow shows what the host has made or changed, and withdraws what it has removed. It leaves
// alone whatever a command has changed, and shows nothing new at the top whose name is held.
func (f *Follower) Follow(top Pair, held func(name string) bool) {
	f.loose, f.trees = totalAllowance, totalAllowance
	p := place{top, f.load(), ""}
	entries, err := listHost(top.Host)
	if err != nil {
		return
	}
	// A sandbox has a mount of its own on a held name, which would go with the entry under it.
	for name, r := range p.Below {
		if held(name) && r.Form != asMount {
			f.withdraw(p, name, false)
		}
	}
	f.follow(p, entries, held)
	f.save()
}

// Withdraw takes away all that no command has changed. Only the records of what one has removed stay.
func (f *Follower) Withdraw(top Pair) {
	p := place{top, f.load(), ""}
	for name := range p.Below {
		f.withdraw(p, name, true)
	}
	f.save()
}

func (f *Follower) follow(p place, entries []entry, held func(name string) bool) {
	present := make(map[string]bool, len(entries))
	for i := range entries {
		if present[entries[i].name] = true; held == nil || !held(entries[i].name) {
			f.show(p, &entries[i])
		}
	}
	for name := range p.Below {
		if !present[name] && (held == nil || !held(name)) {
			f.withdraw(p, name, false)
		}
	}
}

// show brings one name into step.
func (f *Follower) show(p place, host *entry) {
	r := p.Below[host.name]
	if r != nil && !r.Source.isSameFile(host.stamp) && (r.Form != asCopy || host.isDir() || r.Source.kind() != host.kind()) {
		f.withdraw(p, host.name, false)
		r = nil
	}
	if r != nil && !host.isDir() && r.Source == host.stamp {
		if !host.counted && r.Form == asCopy {
			f.loose.take(host.Size)
		}
		return
	}
	own, exists := stampAt(p.Own, host.name)
	isIntact := r != nil && exists && r.Shown.isSameFile(own)
	switch {
	case r == nil:
	case isIntact && (r.Form == asLink || r.Form == asMount):
		r.Source = host.stamp // which shows as it is
		return
	case !isIntact && host.isDir(): // a command has removed or replaced it
		if f.unmount(p, host.name); !exists || !own.isDir() {
			return
		}
		r = f.note(p, host, asMixed)
		r.Made, r.Since, r.Below = false, own.arrived(), nil
	case !isIntact && exists && r.Form != asCopy && own.isLike(r.Source): // the gate has copied it
		f.unmount(p, host.name)
		r = f.note(p, &entry{name: host.name, stamp: r.Source}, asCopy)
	case !isIntact:
		f.withdraw(p, host.name, false)
		r = nil
	}
	switch {
	case !exists && host.arrived() <= p.Since:
	case exists && (own.kind() != host.kind() || own.Mode&0o1777 == PlaceholderMode):
	case host.isDir():
		f.showDir(p, host, exists)
	case !exists:
		f.showFile(p, host)
	case r != nil:
		f.update(p, host, r)
	case own.isLike(host.stamp):
		f.note(p, host, asCopy) // the gate has copied it, with its directory
	}
}

func (f *Follower) showFile(p place, host *entry) {
	isSmall := host.counted || host.Size <= entryAllowance.bytes && !host.isMount && f.loose.take(host.Size)
	switch {
	case isSmall && f.copyFile(p, host, unix.RENAME_NOREPLACE) == nil:
	case !isSmall && host.kind() == unix.S_IFREG && f.mount(p, host) == nil:
	default:
		f.link(p, host)
	}
}

func (f *Follower) showDir(p place, host *entry, exists bool) {
	form, r := asCopy, p.Below[host.name]
	if r == nil && exists && p.Since != 0 {
		r = f.note(p, host, asMixed)
		r.Since = p.Since
	}
	if r != nil && r.Form == asMixed {
		form = asMixed
	} else if r != nil && r.Form == asUpper || !host.counted && !f.fits(p, host, r != nil) {
		if r != nil && r.Form == asCopy { // it has grown
			f.withdraw(p, host.name, true)
		}
		err := f.mount(p, host)
		if err == nil {
			return
		} else if _, exists = stampAt(p.Own, host.name); !exists && !errors.Is(err, ErrHoldsMount) {
			f.link(p, host)
			return
		} else if form = asMixed; exists && r != nil {
			_ = p.In(host.name, func(p Pair) error { p.RemoveWhiteouts(); return nil }) // it has just been found
		}
	}
	if !exists && unix.Mkdirat(p.Own, host.name, 0o700) != nil {
		return
	}
	if r = p.Below[host.name]; r == nil || r.Form != form {
		r = f.note(p, host, form)
		r.Made = r.Made || !exists
	}
	f.inDir(p, host.name, func(sub place) {
		var err error
		if sub.Host, err = openHost(p.Host, host.name); err != nil {
			return
		}
		defer unix.Close(sub.Host)
		if form == asMixed && !host.counted {
			if host.below, err = listHost(sub.Host); err != nil {
				return
			}
		}
		f.follow(sub, host.below, nil)
	})
	if r.Made && (!exists || r.Source != host.stamp) {
		_ = p.In(host.name, func(p Pair) error { return host.applyTo(p.Own) }) // the copy serves with any mode
		r.Source = host.stamp
	}
}

// fits reads a directory's tree into host, and reports whether that is to be copied.
func (f *Follower) fits(p place, host *entry, isCopied bool) bool {
	limit := allowance{min(entryAllowance.bytes, f.trees.bytes), min(entryAllowance.files, f.trees.files)}
	if isCopied {
		limit = allowance{2 * entryAllowance.bytes, 2 * entryAllowance.files}
	}
	left := limit
	if !left.scan(p.Host, host) {
		host.below = nil
		return false
	}
	f.trees.bytes, f.trees.files = f.trees.bytes-(limit.bytes-left.bytes), f.trees.files-(limit.files-left.files)
	return true
}

// inDir runs use on a private subdirectory, which is open to the user meanwhile. The host's side is not filled in.
func (f *Follower) inDir(p place, name string, use func(place)) {
	own, err := open(p.Own, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer unix.Close(own)
	if st, _ := stampAt(own, ""); st.Mode&0o700 != 0o700 && unix.Chmod(fdPath(own), st.Mode&0o1777|0o700) == nil {
		defer unix.Chmod(fdPath(own), st.Mode&0o1777) //nolint:errcheck // it has just worked
	}
	use(place{Pair{own, -1, p.Alias + "/" + name}, p.Below[name], p.rel + name + "/"})
}

func (f *Follower) link(p place, host *entry) {
	if p.Borrow(host.name) == nil {
		f.note(p, host, asLink)
	}
}

// mount makes something to mount on, if the private directory has nothing there.
func (f *Follower) mount(p place, host *entry) error {
	if f.Mounter == nil && host.holdsMount {
		return ErrHoldsMount
	} else if f.Mounter == nil {
		return errors.ErrUnsupported
	}
	var err error
	if host.isDir() {
		err = unix.Mkdirat(p.Own, host.name, host.Mode&0o1777|0o700)
	} else if err = unix.Mknodat(p.Own, host.name, unix.S_IFREG|PlaceholderMode, 0); err != nil {
		return err
	}
	made := err == nil
	if made {
		_ = host.giveTime(p.Own, host.name) // the mount serves with any
	}
	if r := p.Below[host.name]; r != nil && len(r.Below) > 0 {
		f.whiteOut(p, host.name)
	}
	if err := f.Mounter.Mount(p.rel + host.name); err != nil {
		if made {
			remove(p.Own, host.name, host.isDir())
		}
		return err
	}
	r := f.note(p, host, asMount)
	r.Made, r.Below = r.Made || made, nil
	return nil
}

// whiteOut tells an overlay what commands have removed from a directory, from which all copies have been withdrawn.
func (f *Follower) whiteOut(p place, name string) {
	if unix.Mknodat(p.Own, name, unix.S_IFCHR, 0) != nil && len(p.Below[name].Below) > 0 {
		f.inDir(p, name, func(sub place) {
			for name := range sub.Below {
				f.whiteOut(sub, name)
			}
		})
	}
}

// unmount does nothing unless the name has a mount.
func (f *Follower) unmount(p place, name string) {
	if r := p.Below[name]; r.Form == asMount {
		if r.Form, f.dirty = asUpper, true; f.Mounter != nil {
			f.Mounter.Unmount(p.rel + name)
		}
	}
}

// withdraw takes away what shows the host's entry, as far as no command has changed it.
// With remember, it keeps the records that are needed to show the same again, such as those of what a command has removed.
func (f *Follower) withdraw(p place, name string, remember bool) {
	f.unmount(p, name)
	r := p.Below[name]
	own, exists := stampAt(p.Own, name)
	switch f.dirty = true; {
	case remember && (!exists || own.isDir() && !r.Shown.isSameFile(own)):
		r.Below = nil
		return
	case remember && !own.isDir() && r.Source.arrived() <= p.Since:
		return
	case !exists || !r.Shown.isSameFile(own):
	case own.isDir():
		f.inDir(p, name, func(sub place) {
			for name := range sub.Below {
				f.withdraw(sub, name, remember)
			}
			if r.Form == asUpper && !remember {
				sub.RemoveWhiteouts()
			}
		})
		isGone := len(r.Below) == 0 && r.Made && unix.Unlinkat(p.Own, name, unix.AT_REMOVEDIR) == nil
		if remember && !isGone {
			return
		}
	case r.Form != asCopy || isUntouched(p.Own, name, r.Shown):
		remove(p.Own, name, false)
	}
	delete(p.Below, name)
}

func remove(dir int, name string, isDir bool) {
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	_ = unix.Unlinkat(dir, name, flags) // a directory with a command's files stays
}

// An entry is a name in a directory of the host's.
type entry struct {
	name string
	stamp
	isMount, holdsMount bool
	// counted is set within a directory that is to be copied whole. Then below has a subdirectory's entries.
	counted bool
	below   []entry
}

// listHost returns the newest first. An entry that cannot be asked, such as another user's FUSE mount, could not be read either.
func listHost(dir int) ([]entry, error) { return listSome(dir, 0) }

func listSome(dir, limit int) (entries []entry, err error) {
	names, err := List(dir, limit)
	for _, e := range names {
		if st, ok := statx(dir, e.Name()); ok {
			entries = append(entries, entry{name: e.Name(), stamp: stampOf(st), isMount: st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.Changed, a.Changed) })
	return entries, err
}

// openHost enters a mount too.
func openHost(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// take reports whether a file of that size is covered, and takes it off if so.
func (a *allowance) take(size int64) bool {
	if a.files <= 0 || a.bytes < size {
		return false
	}
	a.bytes, a.files = a.bytes-size, a.files-1
	return true
}

// scan fills in the tree beneath a directory, and reports whether the allowance covers it. It enters no mount, whose server may not answer.
func (a *allowance) scan(parent int, dir *entry) bool {
	fd, err := open(parent, dir.name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if dir.below, err = listSome(fd, int(max(a.files, 0))+1); err != nil {
		return false
	}
	dir.holdsMount = slices.ContainsFunc(dir.below, func(e entry) bool { return e.isMount })
	for i := range dir.below {
		e := &dir.below[i]
		if e.counted = true; dir.holdsMount || !a.take(e.Size) || e.isDir() && !a.scan(fd, e) {
			dir.holdsMount = dir.holdsMount || e.holdsMount
			return false
		}
	}
	return true
}
