package gate

import (
	"errors"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// A stream is a file that a command has been given as a standard stream, with O_RDONLY, O_WRONLY or O_RDWR.
type stream struct {
	id     nofollow.FileID
	access int
}

type streams struct {
	mu    sync.Mutex
	given map[stream]bool
}

// AddStream lets a process that has a copy of fd open its file again, as in "> /dev/stdout", wherever that is.
func (b *Bare) AddStream(fd int) {
	var st unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT == unix.S_IFSOCK {
		return
	} else if _, err := PathOf(fd); errors.Is(err, errNoPath) { // no rule is about a pipe
		return
	}
	s := &b.streams
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.given == nil {
		s.given = map[stream]bool{}
	}
	s.given[stream{nofollow.IDOf(st), flags & unix.O_ACCMODE}] = true
}

func (s *streams) has(id nofollow.FileID, access int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.given[stream{id, access}] || s.given[stream{id, unix.O_RDWR}]
}

// hasOpen reports whether f is a stream that the caller has with that access, on one of the descriptors that a shell can name.
func (r *request) hasOpen(f file, access int) bool {
	if !r.Bare.streams.has(nofollow.IDOf(f.Stat_t), access) {
		return false
	}
	for fd := range 10 {
		if flags, ok := r.flagsOf(fd, f); ok && flags&unix.O_PATH == 0 && (flags&unix.O_ACCMODE == access || flags&unix.O_ACCMODE == unix.O_RDWR) {
			return true
		}
	}
	return false
}

// flagsOf returns those with which the caller has a descriptor open. ok is set if its mount and inode number are f's.
// That shows it to be f only on a disk of its own: the subvolumes of btrfs, and the layers of an overlay, repeat their numbers.
func (r *request) flagsOf(fd int, f file) (flags int, ok bool) {
	var info string
	err := r.inProc(func(c *caller) error {
		file, err := r.keep(unix.Openat(c.dir, "fdinfo/"+strconv.Itoa(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0))
		if err != nil {
			return err
		}
		n, err := unix.Read(file, r.buf[:256]) // the kernel takes all fields from one look at the descriptor
		info = string(r.buf[:max(n, 0)])
		return err
	})
	field := func(label string, base int) uint64 {
		_, rest, _ := strings.Cut(info, "\n"+label+":\t")
		text, _, _ := strings.Cut(rest, "\n")
		value, parseErr := strconv.ParseUint(text, base, 64)
		err = errors.Join(err, parseErr)
		return value
	}
	var st unix.Statx_t
	flags, mount, inode := int(field("flags", 8)), field("mnt_id", 10), field("ino", 10)
	return flags, err == nil && unix.Statx(f.fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &st) == nil && st.Mnt_id == mount && inode == f.Ino
}
