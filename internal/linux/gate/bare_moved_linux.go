package gate

import (
	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A mount goes with a hidden file or directory that is renamed from outside, as by an editor that makes a backup. So does this.
type followed struct {
	// files has the birth of each hidden file, since its inode's number is soon used again.
	files map[nofollow.FileID]unix.StatxTimestamp
	// dirs has a descriptor of each directory, by the path that it had.
	dirs map[string]int
}

// Follow keeps what is hidden at or beneath each path so, wherever it is moved. Each directory slows every read. Call it before [Start].
func (b *Bare) Follow(paths []string) {
	b.followed = followed{map[nofollow.FileID]unix.StatxTimestamp{}, map[string]int{}}
	for _, path := range paths {
		var st unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st) != nil {
			continue
		} else if st.Mode&unix.S_IFMT != unix.S_IFDIR {
			if st.Nlink == 1 && st.Mask&unix.STATX_BTIME != 0 { // another name of it is as open as the rules say
				b.followed.files[nofollow.FileID{Dev: unix.Mkdev(st.Dev_major, st.Dev_minor), Ino: st.Ino}] = st.Btime
			}
		} else if fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			b.followed.dirs[path] = fd
		}
	}
}

// wasHidden reports whether f has been moved from a hidden path.
func (r *request) wasHidden(f file) bool {
	var st unix.Statx_t
	if born, ok := r.Bare.followed.files[nofollow.IDOf(f.Stat_t)]; ok && unix.Statx(f.fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &st) == nil && st.Btime == born {
		return true
	}
	for was, fd := range r.Bare.followed.dirs {
		if now, err := r.pathOf(fd); err == nil && now != was && fspath.Within(f.path, now) && r.Rules.Access(was+f.path[len(now):]) == rules.Hidden {
			return true
		}
	}
	return false
}
