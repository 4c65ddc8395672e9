package reserve

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// birth returns when f was made, or the zero time if its file system does not say.
func birth(f *os.File) time.Time {
	var st unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec))
}
