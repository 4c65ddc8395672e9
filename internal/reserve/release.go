package reserve

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// End sweeps up after this run and after any that was killed, and removes the
// placeholders that no other run holds. Call it once the command has ended.
func (l *Lease) End() []profile.Notice {
	lock, err := lockDir(l.dir, unix.LOCK_EX)
	for _, f := range append(l.held, l.journal.file) {
		_ = flock(f, unix.LOCK_UN) // closing is not enough while a fork holds a copy
		f.Close()
	}
	if err != nil {
		return []profile.Notice{{Text: "could not tidy up after the command: " + err.Error()}}
	}
	defer lock.Close()
	defer flock(lock, unix.LOCK_UN) //nolint:errcheck // as above

	var notices []profile.Notice
	var pending []record
	var journals []string
	names, _ := lock.Readdirnames(-1) // what is missed stays for the next run
	for _, name := range names {
		path := filepath.Join(l.dir, name)
		f, err := os.Open(path)
		if err != nil {
			continue
		}
		if flock(f, unix.LOCK_SH|unix.LOCK_NB) == nil {
			if placeholders, job, ok := readJournal(f); ok {
				notices = append(notices, job.Run()...)
				pending = append(pending, placeholders...)
				journals = append(journals, path)
			}
		}
		f.Close()
	}

	// Children before their parents.
	slices.SortFunc(pending, func(a, b record) int { return profile.ComparePaths(b.path, a.path) })
	var kept []record
	for _, r := range slices.Compact(pending) {
		holdsKept := slices.ContainsFunc(kept, func(k record) bool { return profile.Within(k.path, r.path) })
		if holdsKept || !remove(r) {
			kept = append(kept, r)
		}
	}
	if len(kept) > 0 && bequeath(l.dir, kept) != nil {
		return notices
	}
	for _, path := range journals {
		os.Remove(path)
	}
	return notices
}

// bequeath leaves the placeholders that are still in use to the run that ends last.
func bequeath(dir string, kept []record) error {
	f, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	defer f.Close()
	return (&journal{file: f, listed: map[record]bool{}}).add(kept...)
}

// remove returns false if another run still holds the placeholder. Anything
// that is no longer empty, or is reached by a link, is not ours and stays.
func remove(r record) bool {
	if profile.RealPath(r.path) != r.path {
		return true
	}
	f, err := os.OpenFile(r.path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return true
	}
	defer f.Close()
	if errors.Is(flock(f, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return false
	}
	if r.kind == recordDir {
		_ = unix.Rmdir(r.path) // fails if it is in use now
	} else if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = unix.Unlink(r.path) // nothing more can be done
	}
	return true
}
