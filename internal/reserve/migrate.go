package reserve

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/gitdir"
	"sbx/internal/sweep"
	"sbx/profile"
)

// touchedFromV1 translates the records of a run that began at the given time.
//
// Version 1 names the parent of whatever was made, so a checkout's record may
// stand for its ".git", or for a mere "config" or "hooks" beside the user's own.
// A ".git" directory that the command filled has a record to itself. A file or
// link has none, and is the command's if it dates from the run or leads into the sandbox's own places.
func touchedFromV1(job sweep.Job, began time.Time) []string {
	touched := slices.Clone(job.Touched)
	for _, dir := range job.Touched {
		dotGit := filepath.Join(dir, ".git")
		var st unix.Stat_t
		switch err := unix.Lstat(dotGit, &st); {
		case errors.Is(err, unix.EACCES): // the command may have shut the way, which the sweep opens
		case err != nil, st.Mode&unix.S_IFMT == unix.S_IFDIR:
			continue
		case time.Unix(st.Ctim.Unix()).Before(began):
			target := gitdir.Target(dotGit)
			if !slices.ContainsFunc(job.Transient, func(place string) bool { return profile.Within(target, place) }) {
				continue
			}
		}
		touched = append(touched, dotGit)
	}
	return touched
}
