package bwrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (in *initProcess) fork(path string, cgroups []int) (err error) {
	// A group of its own keeps kill(0) inside and lets Ctrl-Z stop it.
	// Tracing holds it at its first instruction, until the limits are on it.
	attr := &syscall.SysProcAttr{Setpgid: true, Ptrace: len(cgroups) > 0 || in.MaxProcs > 0}
	if in.Terminal != nil {
		attr.Foreground, attr.Ctty = true, in.streams.terminal
	}
	in.TimerSlack.Set()
	in.command, err = syscall.ForkExec(path, in.Args, &syscall.ProcAttr{Env: in.Env, Files: in.streams.files(), Sys: attr})
	switch {
	case errors.Is(err, fs.ErrNotExist) && exists(path):
		return initError{failNotFound, fmt.Errorf("%s: its interpreter was not found", in.Args[0])}
	case errors.Is(err, unix.ENOEXEC):
		return initError{failNotExecutable, fmt.Errorf("%s: not a program, and it has no #! line", in.Args[0])}
	case errors.Is(err, fs.ErrNotExist):
		return initError{failNotFound, fmt.Errorf("%s: %w", in.Args[0], err)}
	case err != nil:
		return initError{failNotExecutable, fmt.Errorf("%s: %w", in.Args[0], err)}
	case attr.Ptrace:
		return in.limit(cgroups)
	}
	return nil
}

// limit bounds the command but not init, which must neither starve nor be killed for it.
func (in *initProcess) limit(cgroups []int) error {
	errs := []error{restarting(func() error { _, err := unix.Wait4(in.command, nil, unix.WALL, nil); return err })}
	for _, fd := range cgroups {
		_, err := unix.Write(fd, []byte(strconv.Itoa(in.command)))
		errs = append(errs, err, unix.Close(fd))
	}
	if in.MaxProcs > 0 {
		// The kernel counts every thread of the user namespace, init's too. This one is about to end.
		threads, err := os.ReadDir("/proc/self/task")
		limit := uint64(in.MaxProcs + len(threads) - 1)
		errs = append(errs, err, unix.Prlimit(in.command, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("applying the limits: %w", err)
	}
	return unix.PtraceDetach(in.command)
}

// makeSpareThreads has Go's runtime make the threads that init will need, so that [initProcess.limit] counts them.
func makeSpareThreads() {
	const spare = 8
	var locked sync.WaitGroup
	locked.Add(spare)
	for range spare {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

// obey serves the launcher until it has gone, and then ends the sandbox.
func (in *initProcess) obey() {
	for {
		m, err := in.launcher.receive()
		if err != nil {
			in.killAll()
			return
		}
		// A process that has just ended is no error.
		switch sig := syscall.Signal(m.value); m.kind {
		case msgSignal:
			_ = unix.Kill(in.command, sig)
		case msgSignalGroup:
			group := in.streams.foreground(in.command)
			_ = unix.Kill(-group, sig)
			if sig == unix.SIGCONT && group != in.command {
				_ = unix.Kill(-in.command, sig)
			}
		case msgDial:
			for _, answer := range m.fds { // none, if init is out of descriptors
				go dialInside(channel(answer), uint16(m.value))
			}
		}
	}
}

func (in *initProcess) killAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // there may be none
}

// reap waits for the command, then ends whatever it left running.
func (in *initProcess) reap() (result unix.WaitStatus) {
	for ended := false; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return result
		case ended || pid != in.command:
		case status.Stopped():
			_ = in.launcher.send(message{kind: msgStopped, value: int(status.StopSignal())}) // obey notices if it has gone
		default:
			result, ended = status, true
			in.killAll()
		}
	}
}

// dropHandlers keeps the command from killing init with a signal, as Go's own
// handlers would let it. The kernel discards those that PID 1 has no handler for.
func dropHandlers() {
	type action struct{ handler, flags, restorer, mask uint64 }
	for _, sig := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT,
		unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		if !signal.Ignored(sig) { // which the command is to inherit
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action{})), 0, 8, 0, 0)
		}
	}
}
