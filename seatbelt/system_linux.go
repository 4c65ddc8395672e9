package seatbelt

import (
	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
)

// On Linux a profile is printed or judged, and the launch is tested with a stand-in for sandbox-exec.

// Spell returns a real path as a Mac's kernel would report it: there /tmp, /var and /etc are links into /private.
func Spell(path string) string {
	if fspath.Within(path, "/tmp") || fspath.Within(path, "/var") || fspath.Within(path, "/etc") {
		return "/private" + path
	}
	return path
}

// IsConfined reports whether the stand-in has started this process.
func IsConfined() bool {
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // every kernel has it
	return set == 1
}
