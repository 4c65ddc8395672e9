package gate

import (
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A census counts the writable names of each file beneath top. One that it misses only leads to a needless copy.
type census struct {
	top   string
	began time.Time
	// inodes has a number for each name, in order, by device.
	inodes map[uint64][]uint64
}

func (c *census) count(id nofollow.FileID) int {
	first, _ := slices.BinarySearch(c.inodes[id.Dev], id.Ino)
	end, _ := slices.BinarySearch(c.inodes[id.Dev], id.Ino+1)
	return end - first
}

func (r *request) takeCensus(top string) *census {
	c := &census{top: top, began: time.Now(), inodes: map[uint64][]uint64{}}
	seen := map[nofollow.FileID]bool{} // a directory that is being moved could be counted twice
	var visit func(parent int, name, path string)
	visit = func(parent int, name, path string) {
		dir, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			return
		}
		defer unix.Close(dir)
		id, _ := nofollow.IDOfFD(dir) // it is open
		if seen[id] {
			return
		}
		seen[id] = true
		eachEntry(dir, func(name string, inode uint64, kind byte) {
			switch path := fspath.Child(path, name); {
			case r.Rules.Access(path) != rules.Writable || r.Rules.GuardedGitPart(path, func(string) bool { return false }) != "":
			case kind == unix.DT_DIR:
				visit(dir, name, path)
			default:
				c.inodes[id.Dev] = append(c.inodes[id.Dev], inode)
			}
		})
	}
	visit(r.root, top, top)
	for _, inodes := range c.inodes {
		slices.Sort(inodes)
	}
	return c
}

// eachEntry lists a directory with its inode numbers, for which package os would need a call for each.
func eachEntry(dir int, visit func(name string, inode uint64, kind byte)) {
	var e unix.Dirent
	buf := make([]byte, 8<<10)
	for n, _ := unix.Getdents(dir, buf); n > 0; n, _ = unix.Getdents(dir, buf) {
		for rest := buf[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[unsafe.Offsetof(e.Reclen):]):] {
			if name := unix.ByteSliceToString(rest[unsafe.Offsetof(e.Name):]); name != "." && name != ".." {
				visit(name, binary.NativeEndian.Uint64(rest), rest[unsafe.Offsetof(e.Type)])
			}
		}
	}
}
