package bwrap

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/bwrap/internal/filter"
	"sbx/internal/environ"
	"sbx/internal/linux/gate"
	"sbx/internal/pack"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/spawn"
)

// Any program that imports this package can act as the sandbox's init.
func init() {
	if len(os.Args) == 2 && os.Args[1] == spawn.InitArg && os.Getpid() == 1 {
		runInit()
		syscall.Exit(0) // the outcome has gone over the channel
	}
}

type initError struct {
	failure
	error
}

// An initProcess is PID 1 of the sandbox.
type initProcess struct {
	Spec
	launcher channel
	streams  streams
	journal  int
	// shared is the directory by which the gates of several sandboxes keep out of each other's way.
	shared  int
	command int
	rules   *rules.RuleSet
	// abi is Landlock's, asked for once so that the seccomp filter and the ruleset agree.
	abi int
	// listening holds the sockets until the launcher has them.
	listening []socket
	// mounts is nil without capabilities, and gate without a seccomp listener.
	mounts  *mounter
	gate    *gate.Gate
	sockets filter.Sockets
	// lost is why the command must not go on.
	lost atomic.Pointer[error]
}

func runInit() {
	in := &initProcess{launcher: spawn.ChannelFD}
	if err := in.start(); err != nil {
		var cause initError
		errors.As(err, &cause)
		_ = in.launcher.send(message{kind: msgFailed, value: int(cause.failure), text: err.Error()}) // nobody else to tell
		return
	}
	if in.lost.Load() != nil { // just before the command was there to be killed
		in.killAll()
	}
	go in.obey()
	if in.gate != nil && in.TimerSlack != 0 {
		// The gate is slower with the slack of the start. The shortest commands are over by then.
		time.AfterFunc(5*time.Millisecond, in.TimerSlack.SetEverywhere)
	}
	status := in.reap()
	in.streams.finish()
	in.finish(status)
}

// finish sweeps up what only init knows of, and tells the launcher how the command ended.
func (in *initProcess) finish(status unix.WaitStatus) {
	if in.gate != nil {
		in.disarm(in.gate.Close())
	}
	if lost := in.lost.Load(); lost != nil && status.Signaled() {
		_ = in.launcher.send(message{kind: msgLost, text: (*lost).Error()}) // the next fails too
	}
	if in.Gate {
		reserve.MarkSwept(in.journal) // the user's own new repository is not the command's
	}
	orphaned := in.launcher.send(message{kind: msgExited, value: int(status)}) != nil
	if orphaned && !in.Gate {
		in.Sweep.Run()
		reserve.MarkSwept(in.journal)
	}
}

// start builds the sandbox and starts the command. The order matters throughout.
func (in *initProcess) start() error {
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData("sbx-init\x00"))), 0) // only for ps
	// First, so that nothing can ever open init's memory or descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("making init undumpable: %w", err)
	}
	dropHandlers()
	if err := closeInherited(); err != nil {
		return err
	}
	m, err := in.launcher.receive()
	if err != nil {
		return err
	}
	spec, streams, cgroups := m.fds[0], m.fds[1:4], m.fds[6:]
	in.journal, in.shared = m.fds[4], m.fds[5]
	if err := in.readSpec(spec); err != nil {
		return err
	}

	in.abi = LandlockABI()
	if in.Gate && in.abi < abiRefer { // the launcher's answer need not hold in here
		return initError{failNoGate, errors.New("init lacks Landlock ABI 2")}
	}

	// These two do not depend on the mounts, and go on beside them.
	network := make(chan networkResult, 1)
	go func() { network <- in.openNetwork() }()
	starter := in.newStarter()

	if in.Capable {
		if in.mounts, err = attach(in.Plan, in.Replace); err != nil {
			return err
		}
	}
	in.rules = rules.NewRuleSet(in.Rules...)
	watching := make(chan error, 1)
	go func() { watching <- in.watch() }()
	path, err := in.enter(streams)
	if err != nil {
		return err
	}
	ruleset, err := in.landlockRules()
	if err != nil {
		return fmt.Errorf("applying Landlock: %w", err)
	}
	net := <-network
	if err := errors.Join(in.serveFilter(<-starter.confined), <-watching, net.err); err != nil {
		return err
	}
	if net.noRedirect != "" {
		in.Env = in.EnvWithoutRedirect
	}
	if in.MaxProcs > 0 {
		makeSpareThreads()
	}
	if err := starter.start(ruleset, path, cgroups); err != nil {
		return err
	}
	in.streams.started()
	_ = in.launcher.send(message{kind: msgRunning, text: net.noRedirect + "\x00" + string(in.sockets)}) // obey notices if it has gone
	return nil
}

// enter opens the command's directory and streams, and finds its program. It comes
// after the mounts, or it would find what lies beneath them.
func (in *initProcess) enter(streams []int) (path string, err error) {
	if err := os.Chdir(in.Dir); err != nil {
		return "", err
	}
	if err := in.openStreams(streams); err != nil {
		return "", err
	}
	if path, err = environ.LookPath(in.Args[0], in.Env); err != nil {
		return "", initError{failNotFound, fmt.Errorf("%s: command not found", in.Args[0])}
	}
	return path, nil
}

func (in *initProcess) readSpec(fd int) error {
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	data := make([]byte, st.Size)
	if _, err := unix.Pread(fd, data, 0); err != nil {
		return err
	}
	return pack.Unmarshal(data, &in.Spec)
}

// closeInherited closes whatever the launcher's own parent left open. Closing on exec is
// too late: the path of the command's program could lead through one of them.
func closeInherited() error {
	unix.CloseOnExec(spawn.ChannelFD)
	entries, err := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		// The runtime's own descriptors are the ones that close on exec.
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > spawn.ChannelFD && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return err
}
