package backend

import (
	"errors"
	"syscall"

	"sbx/profile"
)

// The launcher stays outside, and talks over a [Channel] to a process of sbx's
// that looks after the command: init on Linux, the supervisor on macOS.
//
//	launcher                       init or supervisor
//	the back end's own spec   ->
//	                          <-   on Linux, the listeners and how the sandbox turned out
//	Order{Start}              ->
//	                          <-   Report{Failed}, and that is all; or Report{Running}
//	Order{Signal, Dial, ...}  ->
//	                          <-   Report{Stopped, Refused, Notice, Lost}
//	                          <-   Report{Exited}
//
// That process ends the sandbox when the channel closes, so nothing outlives the launcher.

// An Order is a message from the launcher. One field is set.
type Order struct {
	// Start comes with the three standard streams, and then with each cgroup to join.
	Start  *Command
	Signal *Signal
	// Dial is a port inside. It comes with a channel, on which a connected socket is sent back.
	Dial uint16
	// Told answers a Refused, once the user has seen it.
	Told bool
	// Leave ends the run, and says that the launcher is alive to tidy up.
	Leave bool
}

// A Report is a message to the launcher. One field is set.
type Report struct {
	// Running comes with the two descriptors of the command's terminal, if it has one.
	Running bool
	Failed  *Failure
	Stopped syscall.Signal
	Refused *Refusal
	Notice  *profile.Notice
	// Lost says which protection could not be kept, for which the command was killed.
	Lost   string
	Exited *syscall.WaitStatus
}

// A Refusal is a file access that failed inside.
type Refusal struct {
	Path string
	Read bool
	// Why is set if the rules alone do not explain it.
	Why string
}

// A Failure is why a command has not started. It travels as a message, so as never to pass for its exit status.
type Failure struct {
	Text string
	// Exec is set if the command is at fault, not the sandbox.
	Exec *ExecError
}

// Failed returns the Report of err.
func Failed(err error) Report {
	cannot, _ := errors.AsType[*ExecError](err)
	return Report{Failed: &Failure{Text: err.Error(), Exec: cannot}}
}

// Err is the error that was given to [Failed], as far as it matters.
func (f *Failure) Err() error {
	if f.Exec != nil {
		return f.Exec
	}
	return errors.New(f.Text)
}

// A Signal is for a command, or for its foreground process group.
type Signal struct {
	Number syscall.Signal
	Group  bool
}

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
func (c *Channel) Signal(sig syscall.Signal, group bool) error {
	return Send(c, Order{Signal: &Signal{sig, group}})
}
