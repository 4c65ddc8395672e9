package vetted

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/rules"
)

// These are bytes of the directory of runs. A gate raises a flag by taking a read lock on one.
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
func Record(runs string, set *rules.RuleSet, p Path) error {
	if len(p.Name) > unix.PathMax {
		return unix.ENAMETOOLONG
	}
	dir := filepath.Join(runs, storeDir)
	if err := errors.Join(os.MkdirAll(runs, 0o700), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	forgetOldHours(dir)
	held, err := os.Open(runs)
	if err != nil {
		return err
	}
	defer held.Close()
	store, follower := Store{Runs: int(held.Fd())}, Follower{Rules: set, Readlink: os.Readlink}
	// A link that arrived just before a way was recorded shows in the next round.
	for recorded := []Path(nil); len(recorded) < maxWays; {
		ways, err := follower.Follow(p, false)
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

func forgetOldHours(dir string) {
	entries, _ := os.ReadDir(dir) // the next call tries again
	for _, e := range entries {
		if hour, err := strconv.ParseInt(e.Name(), 10, 64); err == nil && hour < thisHour()-1 {
			os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}
