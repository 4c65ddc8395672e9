package checkpoint

import (
	"errors"
	"slices"
	"time"
)

var errLate = errors.New("it took too long")

// A budget lets a checkpoint skip what it has no time or room for. The zero budget skips nothing.
type budget struct {
	allowed  time.Duration
	deadline time.Time
	// tooLarge, if set, is the room from which a file is skipped.
	tooLarge int64
}

func (b *budget) isLate() bool { return !b.deadline.IsZero() && time.Now().After(b.deadline) }

// isSource chooses what is read first when time is short: the small files that are not git's own.
func isSource(path string, e *Entry) bool {
	if e.Kind == Dir {
		return !isGitDir(path, e.children)
	}
	return e.room() <= 1<<20
}

// pace returns a sink that counts a file's data, and gives up on a file that
// cannot be done in time, early enough for others to be.
func (sc *scan) pace(e *Entry) sink {
	began, done, total := time.Now(), int64(0), e.room()
	return func(data []byte, _ int64) error {
		if done < total {
			sc.meter.Bytes.Add(int64(len(data)))
		}
		if done += int64(len(data)); sc.deadline.IsZero() {
			return nil
		}
		spent := time.Since(began)
		left := time.Duration(float64(spent) * float64(2*total-done) / float64(done)) // it is hashed, and then copied
		if sc.isLate() || spent > sc.allowed/8 && left > time.Until(sc.deadline) {
			return errLate
		}
		return nil
	}
}

// fitInto skips the largest files, so that the rest take no more than limit.
func (sc *scan) fitInto(limit int64) {
	var sizes []int64
	for i := range sc.roots {
		sc.roots[i].walk("", func(_ string, e *Entry) bool { sizes = append(sizes, e.room()); return true })
	}
	slices.Sort(sizes)
	for _, size := range sizes {
		if limit -= size; limit < 0 {
			sc.tooLarge = size
			sc.tally()
			return
		}
	}
}

// skippedIn lists what a budget has kept out of a directory.
func skippedIn(path string, dir *Entry) (paths []string) {
	for i := range dir.children {
		switch e := &dir.children[i]; e.Kind {
		case Skipped:
			paths = append(paths, path+"/"+e.Name)
		case Dir:
			paths = append(paths, skippedIn(path+"/"+e.Name, e)...)
		}
	}
	return paths
}

// notCovered names what a rewind to the scan would leave as it is, or is "".
func (sc *scan) notCovered() string {
	paths := slices.Clone(sc.partialRepos)
	if !sc.deadline.IsZero() {
		for _, path := range skippedIn(sc.roots[0].Name, &sc.roots[0]) {
			if !withinAny(path, sc.partialRepos) {
				paths = append(paths, path)
			}
		}
	}
	for i, path := range paths {
		paths[i] = sc.shorten(path)
	}
	return some(paths)
}
