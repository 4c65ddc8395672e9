package reserve

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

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

// Observe calls look, and returns the activity that it may have seen. No run
// ends meanwhile, so none can have come and gone without a trace.
func Observe(places profile.Places, look func() error) (Activity, error) {
	var a Activity
	dir := filepath.Join(places.State, "runs")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return a, err
	}
	lock, err := lockDir(dir, unix.LOCK_SH)
	if err != nil {
		return a, err
	}
	defer lock.Close()
	if err := look(); err != nil {
		return a, err
	}
	names, err := lock.Readdirnames(-1)
	if err != nil {
		return a, err
	}
	overlaps := func(dir string) bool {
		return profile.Within(dir, places.Workspace) || profile.Within(places.Workspace, dir)
	}
	for _, name := range names {
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return a, err
		}
		placeholders, job, _ := readJournal(f) // a later version's lists nothing
		for _, r := range placeholders {
			a.Placeholders = append(a.Placeholders, r.path)
		}
		a.Swept = append(a.Swept, job.Paths...)
		if slices.ContainsFunc(job.Scratch, overlaps) && flock(f, unix.LOCK_SH|unix.LOCK_NB) != nil {
			a.Running = true
		}
		f.Close()
	}
	return a, nil
}
