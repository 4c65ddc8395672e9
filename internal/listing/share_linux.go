package listing

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A share is one watcher's part of the fanotify marks that the user may have. All watchers together take three
// quarters at most, and leave the rest to other programs. The kernel does not say how many are in use, so each
// watcher locks one byte of a common file for each lot that it takes. A lock goes with its process, however that ends.
type share struct {
	ledger *os.File
	// lots is how many there are for all, and next the first that has not been tried.
	lots, next int64
	mine       map[int64]bool
}

const marksPerLot = 128

// marksLimit is absent before Linux 5.13, where only root can use fanotify. Tests change it.
var marksLimit = "/proc/sys/fs/fanotify/max_user_marks"

func openShare(ledger string) (*share, error) {
	data, _ := os.ReadFile(marksLimit)
	limit, err := strconv.ParseInt(strings.TrimSpace(string(data)), 10, 64)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(ledger, os.O_RDWR|os.O_CREATE, 0o600)
	return &share{ledger: f, lots: limit * 3 / 4 / marksPerLot, mine: map[int64]bool{}}, err
}

// covers reports whether the share is enough for so many marks, having enlarged it if it can. It never waits.
func (s *share) covers(marks int) bool {
	for ; marks > len(s.mine)*marksPerLot && s.next < s.lots; s.next++ {
		if !s.mine[s.next] && unix.FcntlFlock(s.ledger.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: s.next, Len: 1}) == nil {
			s.mine[s.next] = true
		}
	}
	return marks <= len(s.mine)*marksPerLot
}

// retry has covers look again for lots that others have given up.
func (s *share) retry() { s.next = 0 }
