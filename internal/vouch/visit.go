// Package vouch knows which of a repository's commits came from outside every sandbox.
//
// A command can forge any commit, object or ref, so nothing in a repository
// says who made it. Only time can: a branch that moved while no command could
// write to the repository was moved by the user. So the refs are looked at before
// commands start and after they end, and each new tip goes in a ledger in sbx's
// state. Wherever there is doubt, as after a crash, a tip counts as a command's.
package vouch

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/profile"
)

// visitsDir ends in the version of its format. It has a file for each place that commands can write to, which
// is locked while any may run, and is given new content before they start.
const visitsDir = "visits/1"

// A Visit is a time in which the commands of one sandbox may be writing. The zero Visit has not begun.
type Visit struct {
	marks  map[string]*os.File
	policy *profile.Policy
	lister git.Lister
	// entered spares a look at a repository that is as it was when the last visit began.
	// That errs on the safe side only: what it misses counts as a command's.
	entered inputs.Memo[struct{}]
}

// Enter comes before a command writes, and before the first [profile.Policy.RecordWritable].
// It may be called again during the visit. If it fails, no command may write.
func (v *Visit) Enter(policy *profile.Policy) error {
	if v.marks == nil {
		_, _ = v.entered.Get(v.policy == policy, func() (struct{}, error) { v.observe(policy); return struct{}{}, nil })
		v.marks = map[string]*os.File{}
	}
	v.policy = policy
	for _, r := range policy.Files.Rules.All() {
		place := r.Base
		if before, _, ok := strings.Cut(place, "/.git/"); ok {
			place = before + "/.git"
		}
		if r.Effect != rules.GrantWrite || r.Layer || v.marks[place] != nil || place == "/dev/shm" || place == policy.Places.Temp || place == policy.Places.Cache {
			continue
		}
		f, err := create(markOf(policy.Places, place), os.O_RDWR)
		if err != nil {
			return err
		}
		// Nobody takes the opposite lock, so this never waits.
		if err = lockShared(f); err == nil {
			_, err = f.WriteString(rand.Text())
		}
		if err != nil {
			f.Close()
			return err
		}
		v.marks[place] = f
	}
	return nil
}

// HasBegun reports whether Enter has been called since the last Leave.
func (v *Visit) HasBegun() bool { return v.marks != nil }

// Leave ends the visit, once nothing runs in the sandbox.
func (v *Visit) Leave() {
	if v.marks == nil {
		return
	}
	for _, f := range v.marks {
		f.Close()
	}
	v.marks = nil
	v.observe(v.policy)
}

func markOf(places profile.Places, place string) string {
	return filepath.Join(places.Common, visitsDir, profile.PathID(place))
}

func create(path string, flags int) (*os.File, error) {
	f, err := fspath.Open(path, flags|os.O_CREATE)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			return fspath.Open(path, flags|os.O_CREATE)
		}
	}
	return f, err
}

func lockShared(f *os.File) error {
	return unix.FcntlFlock(f.Fd(), setLock, &unix.Flock_t{Type: unix.F_RDLCK})
}

// visits sums up all that there have been to the places that hold dir, or gives "" while there is one.
func visits(places profile.Places, dir string) (sum string, ever bool) {
	h := sha256.New()
	for ; ; dir = fspath.Parent(dir) {
		h.Write([]byte(dir + "\x00"))
		if fd, err := unix.Open(markOf(places, dir), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			// The content first: a visit that has written it has taken its lock already.
			var token [64]byte
			n, readErr := unix.Read(fd, token[:])
			lock := unix.Flock_t{Type: unix.F_WRLCK}
			err := unix.FcntlFlock(uintptr(fd), getLock, &lock)
			if unix.Close(fd); readErr != nil || err != nil || lock.Type != unix.F_UNLCK {
				return "", true
			}
			h.Write(token[:n])
			ever = true
		} else if !fspath.IsAbsent(err) {
			return "", true
		}
		if dir == "/" {
			return hex.EncodeToString(h.Sum(nil)), ever
		}
	}
}
