// Package netstat lists the sockets of the caller's network namespace, without connecting to any.
package netstat

import (
	"os"
	"strings"

	"sbx/internal/fspath"
)

// IsBound reports whether a server in this network namespace is bound to path, which is real.
// It knows only the servers that gave an absolute path, and only on Linux.
func IsBound(path string) bool {
	table, _ := os.ReadFile("/proc/net/unix") // without it, none is known
	for line := range strings.Lines(string(table)) {
		if _, bound, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok && fspath.RealPath("/"+bound) == path {
			return true
		}
	}
	return false
}
