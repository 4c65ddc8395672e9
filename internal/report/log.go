// Package report tells the user what the sandbox decided.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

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

// An Op is what the command tried to do.
type Op string

// The operations.
const (
	Connect Op = "connect"
	Request Op = "request"
	Resolve Op = "resolve"
	Read    Op = "read"
	Write   Op = "write"
	// Sign, Login and ListKeys are uses of the user's SSH or GPG keys.
	ListKeys Op = "list-keys"
	Sign     Op = "sign"
	Login    Op = "login"
	// Run and RunUnsandboxed are about the command line itself.
	Run            Op = "run"
	RunUnsandboxed Op = "run-unsandboxed"
)

// An Event is one decision about the running command.
type Event struct {
	Time time.Time `json:"time"`
	Op   Op        `json:"op"`
	// Target is a host and port, a name, a path, or a method and a URL. It is the command's own text.
	Target string `json:"target"`
	// Protocol is how a connection reached the proxy.
	Protocol string `json:"protocol,omitempty"`
	// Guessed marks a refusal that nothing has shown to have happened.
	Guessed bool `json:"-"`
	profile.Decision
}

// String reads like "connect example.com:443 (not in allowedDomains)".
func (e Event) String() string { return fmt.Sprintf("%s %s (%v)", e.Op, e.Target, e.Rule) }
