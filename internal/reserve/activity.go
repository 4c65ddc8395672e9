package reserve

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/profile"
)

// An Activity is what runs, live or killed, have yet to tidy up.
type Activity struct {
	// Placeholders are not the user's for as long as they are empty.
	Placeholders []string
	// Swept are moved aside when their run ends.
	Swept []string
	// Running is set if a live run has some of the workspace as its own.
	Running bool
}

// observersOf returns the directory, beside that of the runs, in which each
// call of Observe has a journal. Runs that end meanwhile add their records to it.
func observersOf(runs string) string { return filepath.Join(filepath.Dir(runs), "observers") }

// Observe calls look, and returns the activity that it may have seen, that of
// runs which came and went meanwhile included. It holds none of them up.
func Observe(places profile.Places, look func() error) (Activity, error) {
	var a Activity
	dir := filepath.Join(places.State, "runs")
	ended, err := newJournal(observersOf(dir))
	if err != nil {
		return a, err
	}
	defer unlock(ended.file)
	defer os.Remove(ended.file.Name())
	if err := errors.Join(ended.add(), os.MkdirAll(dir, 0o700)); err != nil {
		return a, err
	}
	if err := look(); err != nil {
		return a, err
	}
	overlaps := func(dir string) bool {
		return fspath.Within(dir, places.Workspace) || fspath.Within(places.Workspace, dir)
	}
	note := func(f *os.File) {
		placeholders, job, _ := readJournal(f) // a later version's lists nothing
		for _, r := range placeholders {
			a.Placeholders = append(a.Placeholders, r.path)
		}
		a.Swept = append(a.Swept, job.Paths...)
		if slices.ContainsFunc(job.Scratch, overlaps) && tryLock(f, unix.LOCK_SH) != nil {
			a.Running = true
		}
	}
	err = eachJournal(dir, note)
	note(ended.file) // last, since a run adds to it before removing its own
	return a, err
}

// tellObservers comes before a journal with these records is removed.
func tellObservers(runs string, records []record) {
	if len(records) == 0 {
		return
	}
	_ = eachJournal(observersOf(runs), func(f *os.File) { // there may never have been one
		if tryLock(f, unix.LOCK_EX) == nil {
			os.Remove(f.Name()) // it was killed
		} else if info, err := f.Stat(); err == nil && info.Size() > 0 { // with no header, it has not begun to look
			_, _ = f.Write(encode(records...)) // at worst a checkpoint holds an empty directory
		}
	})
}

// MayBeCommands reports whether a command may have made or armed a checkout's git directory, and no sweep has judged that yet.
func MayBeCommands(places profile.Places, checkout, gitDir string) (may bool) {
	err := eachJournal(filepath.Join(places.State, "runs"), func(f *os.File) {
		_, job, _ := readJournal(f) // a later version's lists nothing
		// With no gate nothing is noted, and only the checkouts that a run began with are protected from it.
		unnoted := len(job.Repos) > 0 && (!slices.Contains(job.Repos, checkout) || slices.Contains(job.NewRepos, checkout)) &&
			slices.ContainsFunc(job.Scratch, func(dir string) bool { return fspath.Within(gitDir, dir) })
		may = may || unnoted || slices.ContainsFunc(job.Touched, func(path string) bool { return fspath.Within(path, gitDir) })
	})
	return may || err != nil && !fspath.IsAbsent(err)
}
