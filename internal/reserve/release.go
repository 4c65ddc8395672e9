package reserve

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/sweep"
	"sbx/profile"
)

// End sweeps up after this run and after any that was killed, and removes the
// placeholders that no other run holds. Call it once the command has ended.
//
// A run lets go of all that it has before it looks at what others have left.
// Of several that end together, the last to let go therefore finds everything free.
func (l *Lease) End() []profile.Notice {
	for _, f := range l.held {
		unlock(f)
	}
	notices := append(l.unrecorded.Run(), l.settle(l.journal.file)...)
	unlock(l.journal.file)
	l.use.Close()
	for range attempts {
		again := false
		err := eachJournal(l.dir, func(f *os.File) {
			if tryLock(f, unix.LOCK_SH) != nil {
				return // its run lives, or another is sweeping for it
			}
			switch placeholders, job, ok := readJournal(f); {
			case !ok:
			case len(placeholders) > 0 && isDone(job):
				again = l.release(f, placeholders) || again
			case tryLock(f, unix.LOCK_EX) == nil && isAt(f, f.Name()):
				notices = append(notices, l.settle(f)...)
				again = again || !isAt(f, f.Name())
			}
		})
		if err != nil {
			return append(notices, profile.Notice{Text: "could not tidy up after the command: " + err.Error()})
		}
		if !again {
			break
		}
	}
	return notices
}

func isDone(job sweep.Job) bool { return len(jobRecords(job)) == 0 }

// settle does all that a journal asks for. The caller has it locked exclusively.
func (l *Lease) settle(f *os.File) []profile.Notice {
	placeholders, job, ok := readJournal(f)
	if !ok {
		return nil
	}
	notices := job.Run()
	l.replace(f, l.removeFree(placeholders), append(placeholders, jobRecords(sweep.Job{Paths: job.Paths})...))
	return notices
}

// release removes what it can of a bequest, and reports whether that has changed.
func (l *Lease) release(f *os.File, placeholders []record) bool {
	kept := l.removeFree(placeholders)
	return len(kept) < len(placeholders) && l.replace(f, kept, placeholders)
}

// replace removes a journal, and bequeaths the placeholders that are still in use
// to the run that ends last. Observers are told of all that it listed.
func (l *Lease) replace(f *os.File, kept, listed []record) bool {
	if len(kept) > 0 {
		bequest, err := newJournal(l.dir)
		if err != nil {
			return false
		}
		defer unlock(bequest.file)
		if bequest.add(kept...) != nil {
			return false
		}
	}
	tellObservers(l.dir, listed)
	err := os.Remove(f.Name())
	return err == nil || errors.Is(err, os.ErrNotExist)
}

// removeFree returns the placeholders that are still in use.
func (l *Lease) removeFree(placeholders []record) (kept []record) {
	childrenFirst := func(a, b record) int { return fspath.Compare(b.path, a.path) }
	for _, r := range slices.SortedFunc(slices.Values(placeholders), childrenFirst) {
		if holdsAny(r.path, kept) || !l.remove(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func holdsAny(dir string, records []record) bool {
	return slices.ContainsFunc(records, func(r record) bool { return r.path != dir && fspath.Within(r.path, dir) })
}

// remove returns false if another run still needs the placeholder. Anything
// that the user has filled, or is reached by a link, is not ours and stays.
func (l *Lease) remove(r record) bool {
	if fspath.RealPath(r.path) != r.path {
		return true
	}
	f, err := fspath.Open(r.path, unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return true
	}
	defer unlock(f)
	// A share is to be had unless another run is removing it too.
	if errors.Is(lockSoon(f, unix.LOCK_SH), unix.EWOULDBLOCK) || errors.Is(tryLock(f, unix.LOCK_EX), unix.EWOULDBLOCK) {
		return false
	}
	if !isAt(f, r.path) {
		return true // whoever made the new one has a record of it
	}
	if r.kind == recordDir {
		if errors.Is(unix.Rmdir(r.path), unix.ENOTEMPTY) {
			if l.holdsPlaceholder(r.path) {
				return false
			}
			_ = unix.Rmdir(r.path) // in case one was there, and has gone since
		}
	} else if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = unix.Unlink(r.path) // nothing more can be done
	}
	return true
}

// holdsPlaceholder reports whether any run has a placeholder or a pin in dir.
func (l *Lease) holdsPlaceholder(dir string) (holds bool) {
	_ = eachJournal(l.dir, func(f *os.File) { // at worst an empty directory stays
		placeholders, _, _ := readJournal(f)
		holds = holds || holdsAny(dir, placeholders)
	})
	return holds
}
