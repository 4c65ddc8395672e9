package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/profile"
)

// A Log writes events as JSON lines. It is not safe for concurrent use.
type Log struct {
	file *os.File
	err  error
}

// OpenLog empties or creates the file at path, which is absolute or relative
// to the working directory. It follows no link that a command could have made.
func OpenLog(policy *profile.Policy, path string) (*Log, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(policy.Places.Dir, path)
	}
	flags := os.O_WRONLY | os.O_APPEND
	if !IsDevice(path) {
		route := fspath.Route(path)
		for _, link := range route[:len(route)-1] {
			if policy.PlantableLink(link) {
				return nil, fmt.Errorf("a sandboxed command could have made the link %s", link)
			}
		}
		// O_NONBLOCK, because a FIFO with no reader would be a wait without end.
		path, flags = route[len(route)-1], flags|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW|syscall.O_NONBLOCK
	}
	f, err := os.OpenFile(path, flags, 0o600)
	return &Log{file: f}, err
}

// IsDevice reports whether path is one such as /dev/stderr, and no file.
func IsDevice(path string) bool {
	return strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/")
}

// Write adds one line. Close returns the first error.
func (l *Log) Write(e Event) {
	if l.err == nil {
		l.err = json.NewEncoder(l.file).Encode(e)
	}
}

// Close closes the file.
func (l *Log) Close() error { return errors.Join(l.err, l.file.Close()) }
