// Package backend is the seam between a run and the system that confines it.
// A [Backend] opens a [Sandbox], which starts a [Process]. A one-shot run is
// Open, Start, Wait and Close. The package also has what back ends share: the
// roles in which sbx starts itself again, and the messages that it sends them.
package backend

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A Backend builds sandboxes in one way.
type Backend interface {
	Features() Features
	// Open builds a sandbox with nothing running in it. If the host cannot, the error is an [*UnavailableError].
	Open(Spec) (Sandbox, error)
	// Close ends what was started ahead of an Open that has not come.
	Close()
}

// Features are what a Backend can do beyond the boundary, which all of them enforce.
type Features struct {
	// Limits is set if it can bound memory and processes, and pass in devices.
	Limits bool
	// OwnLoopback is set if a sandbox has a loopback interface to itself. Otherwise
	// every process on the machine can reach its ports, the proxy's among them.
	OwnLoopback bool
}

// A Spec describes a sandbox, whatever runs in it.
type Spec struct {
	Policy *profile.Policy
	// Env is the environment outside.
	Env     profile.Environ
	Network Network
	// Files are to appear read-only in [Layout.Files], by name.
	Files map[string]string
	// Copies are what masked files are to read as, by real path. One that cannot be shown stays hidden.
	Copies map[string]string
	// Devices are entries of /dev to pass in.
	Devices []string
	// Trace asks for refused reads to be reported too.
	Trace bool
	// Observe is told of refusals. It is nil if nobody would hear of them.
	Observe func(report.Event)
	Notify  func(profile.Notice)
}

// NotifyAll passes each notice to Notify.
func (s Spec) NotifyAll(notices []profile.Notice) {
	for _, n := range notices {
		s.Notify(n)
	}
}

// Network says which connections a sandbox should lead to the proxy.
type Network struct {
	// Open is set if any connection could be allowed, and OpensLoopback if any to the host's loopback could.
	Open, OpensLoopback bool
	// Live is set if the rules may change while the sandbox lasts.
	Live bool
	// Forwards are the allowed addresses of the host's loopback.
	Forwards []netip.AddrPort
	// Publish are the ports on which the host may reach a server inside.
	Publish []uint16
	// Hosts is the content for /etc/hosts.
	Hosts string
}

// ProxyPort is where the proxy listens on a sandbox's own loopback: below the
// ephemeral ports, and one that no common server wants.
const ProxyPort = 19128

// Loopback returns a port of 127.0.0.1.
func Loopback(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
}

// A Sandbox is a boundary around whatever it starts.
type Sandbox interface {
	Layout() Layout
	// Start runs a command with these standard streams. If the sandbox is sound but the command
	// cannot be run, the error is an [*ExecError]. Today's back ends end with their first Process.
	Start(command Command, streams [3]*os.File) (Process, error)
	// Dial connects to a server inside.
	Dial(port uint16) (net.Conn, error)
	// Close ends all that runs in the sandbox, and tidies the host. It must not be called during a Wait.
	Close()
}

// A Layout says how an open Sandbox has turned out on this host.
type Layout struct {
	Withheld
	// Files is the directory, as a command sees it, that holds [Spec.Files].
	Files string

	// The rest is for the launcher to serve. The Sandbox closes it.

	// Proxy is where commands are to find the proxy.
	Proxy net.Listener
	// Bridges lead to the same port of the host's, where the user runs a proxy of their own.
	Bridges []net.Listener
	// Forwards stand for [Network.Forwards], and Redirects get the connections to any other address.
	Forwards, Redirects []net.Listener
	DNS                 []net.PacketConn
	DNSStreams          []net.Listener
}

// Withheld are the conveniences that a host does not give a sandbox. The boundary holds regardless.
type Withheld struct {
	// NoRedirect says why clients that ignore the proxy variables cannot reach the network, or is "".
	NoRedirect string
	// NoGate says why absent protected names are held by placeholders, or is "".
	NoGate string
	// NoSockets is set if a command cannot use any Unix socket that has a path.
	NoSockets bool
}

// A Command is one program to run. It holds nothing that the program may not see.
type Command struct {
	Args []string
	Env  profile.Environ
	Dir  string
	// Terminal, if set, gives it a terminal of its own, made like the user's.
	Terminal *terminal.Settings
	// MaxMemory, in bytes, and MaxProcs bound it and all that it starts, unless they are 0.
	MaxMemory int64
	MaxProcs  int
}

// Bounded reports whether the command has any limit.
func (c Command) Bounded() bool { return c.MaxMemory > 0 || c.MaxProcs > 0 }

// A Process is a started Command.
type Process interface {
	// Terminal returns the terminal to relay, or nil. The Sandbox closes it.
	Terminal() *terminal.PTY
	// Signal sends sig to the process, or to its foreground process group. It fails once the process has ended.
	Signal(sig syscall.Signal, group bool) error
	// Wait returns the status once the process, and all that it started, has
	// ended. It calls stopped each time that a signal stops the process.
	Wait(stopped func(syscall.Signal)) (syscall.WaitStatus, error)
}

// An UnavailableError means that this host cannot build a sandbox at all. Settings may then
// ask for a run with none, so nothing that a command could cause may be given as one.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// An ExecError means that the sandbox is sound, but the command could not be run in it.
type ExecError struct {
	Text     string
	NotFound bool
}

func (e *ExecError) Error() string { return e.Text }

// NewExecError explains why the program that name led to, at path, could not be looked up or run.
func NewExecError(name, path string, err error) *ExecError {
	notFound, why := errors.Is(err, fs.ErrNotExist), err.Error()
	_, missing := os.Stat(path)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		notFound, why = true, "command not found"
	case notFound && missing == nil:
		why = "its interpreter was not found"
	case errors.Is(err, syscall.ENOEXEC):
		why = "not a program, and it has no #! line"
	}
	return &ExecError{Text: name + ": " + why, NotFound: notFound}
}
