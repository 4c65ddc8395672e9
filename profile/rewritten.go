package profile

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/cleanup"
	"sbx/internal/fspath"
	"sbx/internal/jsonfile"

	"golang.org/x/sys/unix"
)

// Some editors, and git, delete a file before they write it again. A command that starts in between must not run without
// its denies. So knownDir has an empty file for each settings file that was there when last looked for, and only such a one is waited for.
const knownDir = "known/1"

// rewriteWait is how long a file must stay away to count as deleted.
const rewriteWait = time.Second

func (p Places) knownFor(dir string) string { return filepath.Join(p.State, knownDir, pathID(dir)) }

// knownIn returns the names of the settings files that dir had.
func (p Places) knownIn(dir string) (names []string) {
	entries, _ := os.ReadDir(p.knownFor(dir)) // most have had none
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// readRewritten is [jsonfile.Read] for a settings file that need not exist.
func (p Places) readRewritten(path string) (*jsonfile.Document, error) {
	mark := filepath.Join(p.knownFor(filepath.Dir(path)), filepath.Base(path))
	isKnown := unix.Access(mark, unix.F_OK) == nil
	doc, err := jsonfile.Read(path)
	for began := time.Now(); isKnown && fspath.IsAbsent(err); doc, err = jsonfile.Read(path) {
		if time.Since(began) > rewriteWait || absentFor(path) > rewriteWait {
			_, _ = os.Remove(mark), os.Remove(filepath.Dir(mark))
			isKnown = false
		} else {
			time.Sleep(2 * time.Millisecond)
		}
	}
	if err == nil && !isKnown && !p.isStateHidden() && os.MkdirAll(filepath.Dir(mark), 0o700) == nil {
		_ = os.WriteFile(mark, nil, 0o600)
		p.forgetOldFiles()
	}
	return doc, err
}

// isStateHidden is true in a sandbox, where a write to State would only be refused and reported.
// Neither sign is enough: a command can clear its environment, and the Landlock back end hides nothing from access.
func (p Places) isStateHidden() bool {
	return p.Inside || errors.Is(unix.Access(p.State, unix.X_OK), unix.EACCES)
}

// forgetOldFiles bounds the marks of workspaces that have gone. A file that is still there gets a new one when it is next read.
func (p Places) forgetOldFiles() {
	const maxAge = 90 * 24 * time.Hour
	cleanup.RemoveOlder(filepath.Join(p.State, knownDir), maxAge)
}

// absentFor returns a time for which nothing has been at path: that since the last change to any directory that had to lose an entry.
func absentFor(path string) time.Duration {
	least := time.Duration(math.MaxInt64)
	for _, step := range fspath.Route(path) {
		var st unix.Stat_t
		for step = fspath.Parent(step); unix.Stat(step, &st) != nil && step != "/"; {
			step = fspath.Parent(step)
		}
		least = min(least, time.Since(time.Unix(st.Ctim.Unix())))
	}
	return least
}
