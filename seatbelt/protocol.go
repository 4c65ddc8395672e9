package seatbelt

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"syscall"

	"sbx/internal/pack"
	"sbx/internal/sweep"
)

// Three processes start a command, of which the first stays:
//
//	sbx --control-- supervisor -> sandbox-exec, which becomes the starter, which becomes the command
//
// The supervisor is outside the sandbox, where the command cannot signal it. It
// leads the command's session, and ends it when the control socket closes. The
// starter is inside. It takes the arguments and the environment from a pipe, so
// that neither acts on a process that is not confined yet, and it tells a
// failure to start from the command's own status.
const (
	// The supervisor hands these to sandbox-exec, with standard input and output.
	statusFD = 2 + iota // sandbox-exec's complaints, then the starter's report
	commandFD
	stderrFD
	// These it keeps.
	controlFD
	terminalFD
	logFD
)

// These make any program that imports this package act as the supervisor or the starter.
const (
	superviseArg = "--sbx-supervise"
	startArg     = "--sbx-start"
)

// Serve does the work of the supervisor or the starter, and does not return,
// if the process was started as one. A program that calls [Start] must call it first of all.
func Serve() {
	if len(os.Args) != 2 {
		return
	}
	var err error
	switch os.Args[1] {
	case superviseArg:
		err = supervise()
	case startArg:
		err = start()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A Command is what the starter runs.
type Command struct {
	Args, Env []string
	Dir       string
}

// A Job is what the supervisor does.
type Job struct {
	Profile string
	// Terminal is the Device of the command's terminal, or "".
	Terminal string
	// Tag, if set, has the refusals that carry it read from the system log.
	Tag string
	// Trace waits for the log at the start and at the end, so that no refusal is missed.
	Trace bool
	// Scratch is a directory to remove at the end.
	Scratch string
	// Sweep is run if sbx has been killed.
	Sweep sweep.Job
}

// An order is what sbx sends the supervisor, after the Job.
type order struct {
	Signal syscall.Signal
	Group  bool
	// Leave ends the run, and says that sbx is alive to do the sweep.
	Leave bool
}

// news is that the command has stopped or ended.
type news struct{ Status syscall.WaitStatus }

// The starter writes markConfined to statusFD. Anything after it is why the command did not run.
const (
	markConfined = "\x00"
	markNotFound = "\x01"
)

// send writes one message, after its length.
func send[T any](to io.Writer, message T) error {
	data := pack.Marshal(message)
	_, err := to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...))
	return err
}

func receive[T any](from io.Reader) (message T, err error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return message, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(from, data); err != nil {
		return message, err
	}
	err = pack.Unmarshal(data, &message)
	return message, err
}
