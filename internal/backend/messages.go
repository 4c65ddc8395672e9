package backend

import (
	"errors"
	"net/netip"
	"os"
	"syscall"

	"sbx/profile"
)

// The launcher stays outside, and talks over a [Channel] to a process of sbx's
// that looks after the commands: init on Linux, the supervisor on macOS. Each
// command, and each question, then has a channel of its own.
//
//	launcher                       init or supervisor
//	the back end's own spec   ->
//	                          <-   on Linux, the listeners and how the sandbox turned out
//	Order{Start, Query, ...}  ->
//	                          <-   Report{Refused, Changing, Notice, Lost}
//
//	on a command's channel:
//	                          <-   Report{Failed}, and that is all; or Report{Running}
//	Order{Signal}             ->
//	                          <-   Report{Stopped, Notice, Lost}
//	                          <-   Report{Exited}
//
// That process ends the sandbox when the first channel closes, so nothing outlives the launcher.

// An Order is a message from the launcher. One field is set.
type Order struct {
	// Start comes with the command's channel, its three standard streams, and each cgroup to join.
	Start  *Command
	Signal *Signal
	// Query comes with the channel for its [Answer].
	Query *Query
	// Told answers a Refused, once the user has seen it, and MayChange a Changing.
	Told      bool
	MayChange *bool
	// Sweep and Terminate are the methods of [Sandbox].
	Sweep, Terminate bool
	// Leave ends the sandbox, and says that the launcher is alive to tidy up.
	Leave bool
}

// A Query stands for one of the methods of [Sandbox]. With no field set it is a Survey.
type Query struct {
	Dial   uint16
	Listen netip.AddrPort
	// Owner is the port of a socket, which is for datagrams if Datagram is set.
	Owner     uint16
	Datagram  bool
	Processes bool
	// Update says that the back end's own description of the change follows on the Query's channel.
	Update bool
}

// An Answer to Dial or Listen comes with the socket.
type Answer struct {
	Error  string
	Owner  ID
	Survey Survey
}

// Ask sends a query and then whatever follow sends, if it is not nil. It returns the answer, and the file that came with it.
func (c *Channel) Ask(query Query, follow func(*Channel) error) (Answer, *os.File, error) {
	own, err := c.Branch(Order{Query: &query})
	if err != nil {
		return Answer{}, nil, err
	}
	defer own.Close()
	if follow != nil {
		_ = follow(own) // if that fails, so does the Receive
	}
	answer, fds, err := Receive[Answer](own)
	if answer.Error != "" {
		return answer, nil, errors.New(answer.Error)
	} else if len(fds) == 0 {
		return answer, nil, err
	}
	return answer, os.NewFile(uintptr(fds[0]), "socket"), nil
}

// Branch sends an order with a new channel ahead of the files, and returns this end of it.
func (c *Channel) Branch(order Order, files ...*os.File) (*Channel, error) {
	own, theirs, err := NewChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	_ = Send(c, order, Descriptors(append([]*os.File{theirs}, files...))...) // if the other end has gone, the new channel is closed too
	return own, nil
}

// Descriptors returns those of the files, which must stay open while they are in use.
func Descriptors(files []*os.File) (fds []int) {
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	return fds
}

// A Report is a message to the launcher. One field is set.
type Report struct {
	// Running comes with the two descriptors of the command's terminal, if it has one.
	Running bool
	Failed  *Failure
	Stopped syscall.Signal
	Refused *Refusal
	// Changing asks for [Spec.Changing].
	Changing bool
	Notice   *profile.Notice
	// Lost says which protection could not be kept, for which all was killed.
	Lost   string
	Exited *Exit
}

// A Refusal is an access that failed inside.
type Refusal struct {
	By   ID
	Path string
	Read bool
	// Why is set if the rules alone do not explain it.
	Why string
	// Ports, if set in place of Path, are those of the sandbox's loopback at which a client found no server.
	Ports []uint16
}

// A Failure is an error on its way to another process. It travels as a message, so as never to pass for an exit status.
type Failure struct {
	Text, Hint string
	// Exec is set if the command is at fault, not the sandbox.
	Exec        *ExecError
	Unavailable bool
}

// FailureOf returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Text: err.Error()}
	f.Exec, _ = errors.AsType[*ExecError](err)
	_, f.Unavailable = errors.AsType[*UnavailableError](err)
	if hinted, ok := errors.AsType[*profile.Error](err); ok {
		f.Hint = hinted.Hint
	}
	return f
}

// Failed returns the Report of err.
func Failed(err error) Report { return Report{Failed: FailureOf(err)} }

// Err is the error that was given to [FailureOf], as far as it matters.
func (f *Failure) Err() error {
	switch {
	case f == nil:
		return nil
	case f.Exec != nil:
		return f.Exec
	case f.Unavailable:
		return &UnavailableError{&profile.Error{Err: errors.New(f.Text), Hint: f.Hint}}
	}
	return &profile.Error{Err: errors.New(f.Text), Hint: f.Hint}
}

// A Signal is for a command, or for its foreground process group.
type Signal struct {
	Number syscall.Signal
	Group  bool
	// Final has all that the command started killed when it ends, even in a kept sandbox.
	Final bool
}

// Kill ends a command, and all that it started.
var Kill = Signal{Number: syscall.SIGKILL, Final: true}

// Deliver sends the signal. foreground is the process group that the command's terminal sends keys' signals to.
func (s Signal) Deliver(command, foreground int) {
	// A process that has just ended is no error.
	if !s.Group {
		_ = syscall.Kill(command, s.Number)
		return
	}
	_ = syscall.Kill(-foreground, s.Number)
	if s.Number == syscall.SIGCONT && foreground != command { // a shell that was stopped along with its job
		_ = syscall.Kill(-command, s.Number)
	}
}

// Signal is [Process.Signal] for the command at the other end.
func (c *Channel) Signal(s Signal) error { return Send(c, Order{Signal: &s}) }
