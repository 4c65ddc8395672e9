package nofollow

import (
	"strconv"
	"strings"
	"sync/atomic"
)

// Init can mount a facade over a directory, for the commands to see. Its own work
// is with the real directory beneath, which only a descriptor leads to from then on.

type bypass struct {
	path string
	fd   int
}

var bypassed atomic.Pointer[bypass]

// Bypass makes this process reach what is at and beneath path from fd, wherever it asks [At] or [Route] for the way.
func Bypass(path string, fd int) { bypassed.Store(&bypass{path, fd}) }

// EndBypass undoes it.
func EndBypass() { bypassed.Store(nil) }

// HasBypass reports whether there is one.
func HasBypass() bool { return bypassed.Load() != nil }

// At returns its arguments, or for a clean, absolute path that is bypassed, the descriptor and the way from there.
func At(dir int, path string) (int, string) {
	if b := bypassed.Load(); b != nil {
		if rest, ok := strings.CutPrefix(path, b.path); ok && (rest == "" || rest[0] == '/') {
			return b.fd, "." + rest
		}
	}
	return dir, path
}

// Route is [At] for the calls that take no descriptor.
func Route(path string) string {
	if fd, rest := At(-1, path); fd >= 0 {
		return "/proc/self/fd/" + strconv.Itoa(fd) + "/" + rest
	}
	return path
}
