// Package reserve readies the host for a run and tidies it afterwards.
//
// A mount needs something to stand on, so a protected name that does not exist
// is held by an empty directory, which git does not see. Every run that relies
// on a placeholder holds a shared lock on it, and it is removed only under an
// exclusive one: removing it would drop the other runs' mounts.
//
// Any run may be stopped at any moment, so none ever waits for another's lock.
package reserve

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/shelf"
	"sbx/internal/sweep"
	"sbx/profile"
)

// A Lease is one run's claim on its placeholders.
type Lease struct {
	dir     string
	home    string
	journal *journal
	held    []*os.File
	// use keeps the workspace's private files from being cleared.
	use *os.File
	// unrecorded is the part of the sweep that is not in the journal.
	unrecorded sweep.Job
}

// Begin makes sbx's own directories, and records where the command can write and
// what to sweep when the run ends.
func Begin(policy *profile.Policy, job sweep.Job) (_ *Lease, err error) {
	l := &Lease{dir: filepath.Join(policy.Places.State, "runs"), home: policy.Places.Home}
	if !policy.Files.Disabled {
		if err := makePrivate(fspath.Parent(policy.Places.Cache)); err != nil {
			return nil, err
		} else if l.use, err = shelf.Use(policy.Places); err != nil {
			return nil, &profile.Error{Err: err, Hint: ownDirsHint}
		}
	}
	defer func() {
		if err != nil {
			l.use.Close()
		}
	}()
	for _, p := range policy.Files.Points {
		if p.Setup == fsplan.SetupPrivate {
			err = makePrivate(p.Path)
		} else if isMade(p) {
			err = os.MkdirAll(p.Path, 0o777)
		}
		if err != nil {
			return nil, err
		}
	}
	if err = policy.RecordWritable(); err == nil {
		l.journal, err = newJournal(l.dir)
	}
	if err == nil {
		err = l.Expect(job)
	}
	if err != nil {
		return nil, &profile.Error{Err: err, Hint: ownDirsHint}
	}
	if l.use != nil {
		shelf.Of(policy.Places).PruneLater()
	}
	return l, nil
}

func isMade(p fsplan.Point) bool {
	return p.Setup == fsplan.SetupPrivate || p.Setup == fsplan.SetupCreate && p.Kind == fspath.Absent
}

// Points returns the policy's as they stand after [Begin].
func Points(policy *profile.Policy) []fsplan.Point {
	points := slices.Clone(policy.Files.Points)
	for i, p := range points {
		if isMade(p) {
			points[i].Kind = fspath.Dir
		}
	}
	return points
}

// Expect adds to what is swept when the run ends.
func (l *Lease) Expect(job sweep.Job) error {
	l.unrecorded = job.Unrecorded()
	return l.journal.add(jobRecords(job)...)
}

const ownDirsHint = "sbx keeps its own files under $XDG_STATE_HOME, $XDG_CACHE_HOME and $TMPDIR: point them at directories that you can write to"

// makePrivate makes the directory if need be, and follows no link to it.
func makePrivate(dir string) error {
	info, err := os.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			info, err = os.Lstat(dir)
		}
	}
	if err == nil {
		err = fspath.MakePrivate(dir, info)
	}
	if err != nil {
		return &profile.Error{Err: err, Hint: ownDirsHint}
	}
	return nil
}
