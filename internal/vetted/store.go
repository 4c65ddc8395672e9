package vetted

import (
	"errors"
	"fmt"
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

// Each hour has a file of paths, which is only ever appended to. This hour's and the last one's count. A record is
// the editor and then the path, between two NULs, so that a torn one spoils no other. An editor's records count
// only while there is a file with its name.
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
	read atomic.Pointer[snapshot]
}

// A snapshot is what two hours' files held at these sizes.
type snapshot struct {
	hour  int64
	sizes [2]int64
	paths []Path
}

func thisHour() int64 { return time.Now().Unix() / 3600 }

func fileOf(hour int64) string { return storeDir + "/" + strconv.FormatInt(hour, 10) }

func (e Editor) file() string { return storeDir + "/by-" + string(e) }

// List returns the paths, in a slice of the store's own.
func (s *Store) List() ([]Path, error) {
	now := snapshot{hour: thisHour()}
	for i := range now.sizes {
		var st unix.Stat_t
		if err := unix.Fstatat(s.Runs, fileOf(now.hour-int64(i)), &st, 0); err != nil && !fspath.IsAbsent(err) {
			return nil, failed(err)
		}
		now.sizes[i] = st.Size
	}
	if known := s.read.Load(); known != nil && known.hour == now.hour && known.sizes == now.sizes {
		return known.paths, nil
	}
	var text strings.Builder
	for i, size := range now.sizes {
		if size == 0 {
			continue
		}
		f, err := s.open(fileOf(now.hour-int64(i)), unix.O_RDONLY)
		if err == nil {
			_, err = io.CopyN(&text, f, size)
			f.Close()
		}
		if err != nil {
			return nil, failed(err)
		}
	}
	for _, record := range slices.Compact(slices.Sorted(strings.SplitSeq(text.String(), "\x00"))) {
		if start := strings.IndexByte(record, '/'); start >= 0 {
			now.paths = append(now.paths, Path{record[start:], Editor(record[:start])})
		}
	}
	s.read.Store(&now)
	return now.paths, nil
}

// IsOver reports whether p is of an edit that has surely been made, or given up.
func (s *Store) IsOver(p Path) bool {
	return p.Editor != "" && fspath.IsAbsent(unix.Faccessat(s.Runs, p.Editor.file(), unix.F_OK, 0))
}

func failed(err error) error {
	return fmt.Errorf("the record of tools' paths, in sbx's state directory: %w", err)
}

func (s *Store) open(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(s.Runs, name, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Extend adds the ways by which the listed paths are about to go.
func (s *Store) Extend(ways []Path) error {
	known := s.read.Load()
	if ways = slices.DeleteFunc(ways, func(p Path) bool { return slices.Contains(known.paths, p) }); len(ways) == 0 {
		return nil
	} else if known.sizes[0] > maxSize {
		return failed(errors.New("it is full for this hour"))
	}
	return s.add(ways)
}

func (s *Store) add(paths []Path) error {
	var records []byte
	for _, p := range paths {
		records = append(records, "\x00"+string(p.Editor)+p.Name+"\x00"...)
	}
	return s.write(fileOf(thisHour()), unix.O_APPEND, records)
}

func (s *Store) write(name string, flags int, data []byte) error {
	f, err := s.open(name, unix.O_WRONLY|unix.O_CREAT|flags)
	if err == nil {
		_, err = f.Write(data)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return failed(err)
	}
	return nil
}
