// Package report tells the user what the sandbox decided.
package report

import (
	"fmt"
	"time"

	"sbx/profile"
)

// An Op is what the command tried to do.
type Op string

// The operations.
const (
	Connect Op = "connect"
	Request Op = "request"
	Resolve Op = "resolve"
	Read    Op = "read"
	Write   Op = "write"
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
	profile.Decision
}

// String reads like "connect example.com:443 (not in allowedDomains)".
func (e Event) String() string { return fmt.Sprintf("%s %s (%v)", e.Op, e.Target, e.Rule) }
