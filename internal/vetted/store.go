package vetted

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
)

// Each hour has a file of paths, which is only ever appended to. This hour's and the last one's count.
// A record is "r" or "w", the path and a NUL.
const (
	// storeDir is relative to the directory of runs, which every gate holds open. Its name has the format's version.
	storeDir = "../vetted-1"
	// maxSize bounds what a command can make every gate read.
	maxSize = 4 << 20
)

// A Store holds the paths that all sandboxes of the user must leave alone.
type Store struct {
	// Runs is a descriptor of the directory of runs.
	Runs int
	read [2]atomic.Pointer[hourFile]
}

// An hourFile is what has been read of one.
type hourFile struct {
	hour, size int64
	paths      []Path
}

func thisHour() int64 { return time.Now().Unix() / 3600 }

func fileOf(hour int64) string { return storeDir + "/" + strconv.FormatInt(hour, 10) }

// List returns the paths, in the store's own slices.
func (s *Store) List() (lists [2][]Path, err error) {
	now := thisHour()
	for i := range lists {
		if lists[i], err = s.listHour(now - int64(i)); err != nil && !fspath.IsAbsent(err) {
			return lists, err
		}
	}
	return lists, nil
}

func (s *Store) listHour(hour int64) ([]Path, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(s.Runs, fileOf(hour), &st, 0); err != nil {
		return nil, err
	}
	cache := &s.read[hour%2]
	if known := cache.Load(); known != nil && known.hour == hour && known.size == st.Size {
		return known.paths, nil
	}
	f, err := s.open(hour, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return nil, err
	}
	read := &hourFile{hour: hour, size: int64(len(data))}
	for _, record := range slices.Compact(slices.Sorted(strings.SplitSeq(string(data), "\x00"))) {
		if record != "" {
			read.paths = append(read.paths, Path{Name: record[1:], Edits: record[0] == 'w'})
		}
	}
	cache.Store(read)
	return read.paths, nil
}

func (s *Store) open(hour int64, flags int) (*os.File, error) {
	fd, err := unix.Openat(s.Runs, fileOf(hour), flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), fileOf(hour)), nil
}

// Extend adds the ways by which recorded paths are about to go.
func (s *Store) Extend(paths []Path) error {
	if len(paths) == 0 {
		return nil
	} else if known := s.read[thisHour()%2].Load(); known != nil && known.hour == thisHour() && known.size > maxSize {
		return errors.New("too many paths have been recorded in this hour")
	}
	return s.add(paths)
}

func (s *Store) add(paths []Path) error {
	var records []byte
	for _, p := range paths {
		kind := "r"
		if p.Edits {
			kind = "w"
		}
		records = append(records, kind+p.Name+"\x00"...)
	}
	f, err := s.open(thisHour(), unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT)
	if err != nil {
		return err
	}
	_, err = f.Write(records)
	return errors.Join(err, f.Close())
}
