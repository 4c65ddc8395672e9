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
	"strings"
	"syscall"

	"sbx/internal/layer"
	"sbx/internal/proc"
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
	// LaterFiles is set if it takes [Spec.LaterFiles].
	LaterFiles bool
}

// A Spec describes a sandbox, whatever runs in it.
type Spec struct {
	Policy *profile.Policy
	// Env is the environment outside.
	Env     profile.Environ
	Network Network
	// Files are to appear read-only in [Layout.Files], by name.
	Files map[string]string
	// LaterFiles, if set, makes those that a [Command] may come to bring. A back end that has
	// [Features.LaterFiles] calls it only if this host cannot add a file to a running sandbox.
	LaterFiles func() (map[string]string, error)
	// ServeAgent, if set, gets a Unix socket that no other sandbox can reach, and must not block. The Sandbox closes that.
	ServeAgent func(net.Listener)
	// Copies are what masked files are to read as, by real path. One that cannot be shown stays hidden.
	Copies map[string]string
	// Devices are entries of /dev to pass in.
	Devices []string
	// Trace asks for refused reads to be reported too.
	Trace bool
	// Kept is set if it is to run many commands, and keep what they leave running. Otherwise it ends with its first.
	Kept bool
	// Observe is told of refusals. It is nil if nobody would hear of them.
	Observe func(ID, report.Event)
	// Changing finishes the policy's search, updates the sandbox with what it finds, and records that commands are writing.
	// A back end may leave the search until a command's first change, and with [Layout.Announces] the record waits for that too.
	Changing func() error
	// Unchanged reports whether what is running is known to have changed nothing, but in its private places.
	Unchanged func() bool
	// Planned, if set, may be told during Open of the layers that the sandbox is likely to have, and of the policy with those.
	Planned func([]layer.Layer, *profile.Policy)
	// Tell has a notice for the user of a command.
	Tell func(ID, profile.Notice)
}

// An ID tells a Command from the others that share its Sandbox.
type ID uint64

// Nobody stands for the sandbox itself, and for what has outlived its command.
const Nobody ID = 0

// Notify tells of the sandbox as a whole.
func (s Spec) Notify(notices ...profile.Notice) { s.TellAll(Nobody, notices) }

// TellAll passes each notice to Tell.
func (s Spec) TellAll(to ID, notices []profile.Notice) {
	for _, n := range notices {
		s.Tell(to, n)
	}
}

// FileMode returns the mode for one of [Spec.Files]. A script can be run.
func FileMode(content string) fs.FileMode {
	if strings.HasPrefix(content, "#!") {
		return 0o555
	}
	return 0o444
}

// Network says which connections a sandbox should lead to the proxy.
type Network struct {
	// Open is set if any connection could be allowed, and OpensLoopback if any to the host's loopback could.
	Open, OpensLoopback bool
	// Live is set if the rules may change while the sandbox lasts.
	Live bool
	// Forwards are the allowed addresses of the host's loopback.
	Forwards []netip.AddrPort
	// Askable are those to lead to the proxy, for a question, while no server inside has them.
	Askable []netip.AddrPort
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

// Loopbacks returns a port of 127.0.0.1 and of ::1.
func Loopbacks(port uint16) []netip.AddrPort {
	return []netip.AddrPort{Loopback(port), netip.AddrPortFrom(netip.IPv6Loopback(), port)}
}

// A Sandbox is a boundary around whatever it starts. Several goroutines may use it, but only one may Update.
type Sandbox interface {
	Layout() Layout
	// Start runs a command with these standard streams. If the sandbox is sound but the command
	// cannot be run, the error is an [*ExecError]. It is called only once unless [Spec.Kept].
	Start(command Command, streams [3]*os.File) (Process, error)
	// Dial connects to a server inside.
	Dial(port uint16) (net.Conn, error)
	// Survey says what is running. It lists the processes only on request.
	Survey(processes bool) Survey
	// Close ends all that runs in the sandbox, and tidies the host.
	Close()

	// The rest is for a kept sandbox.

	// Expect may begin the work for a command that is about to be asked for. Once it has been called, it must be before every command.
	Expect()
	// Update puts a policy in force, for what is running too. The settings may have opened more since the last,
	// but not less, and the files may have changed in any way. If it cannot, the error is a [*StaleError].
	Update(*profile.Policy) error
	// Listen opens a port of the sandbox's own loopback, for the caller to serve and close.
	Listen(netip.AddrPort) (net.Listener, error)
	// Owner returns the running command that a socket inside belongs to, given its address.
	Owner(client net.Addr) ID
	// Sweep disarms what background processes have left for git to run. The end of each command does that too.
	Sweep()
	// Terminate sends SIGTERM to all that runs.
	Terminate()
}

// A Survey is what runs in a sandbox at one moment.
type Survey struct {
	// Busy is set if anything does.
	Busy      bool
	Processes []Running
	// Ports are the TCP ports that it listens on, in order.
	Ports []uint16
	// Relinks grows whenever a link, or an agent's instructions, may have been made or moved. It is 0 if the back end cannot tell, and otherwise starts at 1.
	Relinks uint64
	// Unmoved is set if the back end knows that no command has moved a directory.
	Unmoved bool
}

// Running is a process, with its number as commands in its sandbox know it.
type Running struct {
	PID  int      `json:"pid"`
	Args []string `json:"args"`
}

// A StaleError means that a kept sandbox cannot take a policy, so commands need a new one.
type StaleError struct {
	Why string
	// Tighter is set if what runs in the old one could do what the policy forbids, and must be ended.
	Tighter bool
}

func (e *StaleError) Error() string { return e.Why }

// A Layout says how an open Sandbox has turned out on this host.
type Layout struct {
	// Announces is set if [Spec.Changing] comes before any change to a place that is not the sandbox's own.
	Announces bool
	Withheld
	// Placeholders is set if it holds names in the user's directories, so that it should not be kept empty.
	Placeholders bool
	// SharesPorts is set if servers inside listen on the host's loopback, although the proxy is the sandbox's alone.
	SharesPorts bool
	// Layers are the workspace's private directories that the sandbox has been given.
	Layers []layer.Layer
	// Files is the directory, as a command sees it, that holds [Spec.Files].
	Files string
	// Agent is where a command finds the socket of [Spec.ServeAgent], or "" if it cannot have one.
	Agent string
	// ShowsSSHConfig is set if ssh reads the file [sshconfig.CopyName] among those without being told to.
	ShowsSSHConfig bool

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
	ID   ID
	Args []string
	Env  profile.Environ
	Dir  string
	// Terminal, if set, gives it a terminal of its own, made like the user's.
	Terminal *terminal.Settings
	// MaxMemory, in bytes, and MaxProcs bound it and all that it starts, unless they are 0.
	MaxMemory int64
	MaxProcs  int
	// Umask, if set, is its own, and so are Traits. Otherwise it has those of the process that opened the sandbox.
	Umask  *int
	Traits *proc.Traits
	// Files are from [Spec.LaterFiles]. They appear before it starts, and stay.
	Files map[string]string
}

// Bounded reports whether the command has any limit.
func (c Command) Bounded() bool { return c.MaxMemory > 0 || c.MaxProcs > 0 }

// A Process is a started Command.
type Process interface {
	// Terminal returns the terminal to relay, or nil. The caller closes it.
	Terminal() *terminal.PTY
	// Signal fails once the process has ended.
	Signal(Signal) error
	// Wait returns once the process has ended and, unless the sandbox is kept, all that it
	// started too. It calls stopped each time that a signal stops the process. Call it once.
	Wait(stopped func(syscall.Signal)) (Exit, error)
}

// An Exit is how a Process ended.
type Exit struct {
	Status syscall.WaitStatus
	// Left is what was still running. A kept sandbox gives the ports. Any other gives the processes, which it has killed.
	Left Survey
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
