package vetted

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// These are bytes of the directory of runs. A gate raises a flag by taking a read lock on one, as for its other claims.
const (
	// Arriving is raised before a gate lists the paths, and until it has put a link or a directory in its place.
	Arriving = iota
	// Following is raised while it checks one that arrives on a recorded path. No other may arrive meanwhile.
	Following
)

// patience bounds the wait for the gates. Only one that has been stopped takes that long.
const patience = 2 * time.Second

// Record is the hook's part, which comes before it judges p. From then on, no command can mislead a tool that opens p.
// If one has already, the error is a [*Misled].
func Record(runs string, f Follower, p Path) error {
	if len(p.Name) > unix.PathMax {
		return unix.ENAMETOOLONG
	}
	dir := filepath.Join(runs, storeDir)
	if err := errors.Join(os.MkdirAll(runs, 0o700), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	forgetOld(dir)
	held, err := os.Open(runs)
	if err != nil {
		return err
	}
	defer held.Close()
	store := Store{Runs: int(held.Fd())}
	if p.Name = tidy(p.Name); p.Editor != "" {
		if err := store.write(p.Editor.file(), unix.O_TRUNC, nil); err != nil {
			return err
		}
	}
	// A link that arrived just before a way was recorded shows in the next round.
	for recorded := []Path(nil); len(recorded) < maxWays; {
		ways, err := f.Follow(Start{Path: p})
		if ways = slices.DeleteFunc(ways, func(way Path) bool { return slices.Contains(recorded, way) }); len(ways) == 0 {
			return err
		} else if err := errors.Join(store.add(ways), awaitArrivals(held)); err != nil {
			return err
		}
		recorded = append(recorded, ways...)
	}
	return errors.New("commands keep changing where " + p.Name + " leads")
}

// awaitArrivals waits for the calls that may have listed the paths before the last was added.
func awaitArrivals(runs *os.File) error {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(50 * time.Microsecond) {
		lock := unix.Flock_t{Type: unix.F_WRLCK, Start: Arriving, Len: 1}
		if err := unix.FcntlFlock(runs.Fd(), unix.F_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
			return err
		}
	}
	return errors.New("a sandbox is in the middle of making a link or moving a directory")
}

// EndEdits drops an editor's records. Call it only when none of its edits can be under way.
func EndEdits(runs string, e Editor) {
	os.Remove(filepath.Join(runs, e.file())) // mostly there is none, and one that stays only guards for longer
}

func forgetOld(dir string) {
	entries, _ := os.ReadDir(dir) // the next call tries again
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > 3*time.Hour {
			os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}
