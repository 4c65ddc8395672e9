package seatbelt

import (
	"bytes"
	"os"
	"strconv"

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

// parents maps every live process to its parent.
func parents() map[int]int {
	all := map[int]int{}
	entries, _ := os.ReadDir("/proc") // there is no other way to find them
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat") // it may have ended
			if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && fields[0][0] != 'Z' {
				all[pid], _ = strconv.Atoi(string(fields[1]))
			}
		}
	}
	return all
}
