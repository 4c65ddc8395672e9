package fspath

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// List reads the kernel's records itself, since os.ReadDir's allocations
// for each entry would be most of a walk's time. See getdents64(2).
func List(dir string) (entries []Entry, err error) {
	const lengthAt, typeAt, nameAt = 16, 18, 19
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	buf := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buf)
	for {
		n, err := unix.Getdents(fd, buf[:])
		if n <= 0 {
			return entries, err
		}
		text := string(buf[:n])
		entries = slices.Grow(entries, n/32)
		for at := 0; at < n; at += int(binary.NativeEndian.Uint16(buf[at+lengthAt:])) {
			name, _, _ := strings.Cut(text[at+nameAt:], "\x00")
			if name == "." || name == ".." {
				continue
			}
			e := Entry{name, File}
			switch buf[at+typeAt] {
			case unix.DT_DIR:
				e.Kind = Dir
			case unix.DT_LNK:
				e.Kind = Link
			case unix.DT_UNKNOWN:
				e.Kind = Resolver{}.Kind(Child(dir, e.Name))
			}
			entries = append(entries, e)
		}
	}
}
