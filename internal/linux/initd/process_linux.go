package initd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/environ"
)

// A process is a command, from when its program has been found until it has ended.
type process struct {
	backend.Command
	path    string
	streams *streams
	pid     int
}

// prepare opens the command's directory and streams, and finds its program. It comes
// after the mounts, or it would find what lies beneath them.
func prepare(command backend.Command, given []int) (p *process, err error) {
	p = &process{Command: command}
	if err := os.Chdir(p.Dir); err != nil {
		return nil, err
	}
	if p.streams, err = openStreams(given, p.Terminal); err != nil {
		return nil, err
	}
	if p.path, err = environ.LookPath(p.Args[0], p.Env); err != nil {
		return nil, backend.NewExecError(p.Args[0], "", err)
	}
	return p, nil
}

// fork is for the confined thread. cgroups are the "cgroup.procs" of the groups to join.
func (p *process) fork(cgroups []int) (err error) {
	// A group of its own keeps kill(0) inside and lets Ctrl-Z stop it.
	// Tracing holds it at its first instruction, until the limits are on it.
	attr := &syscall.SysProcAttr{Setpgid: true, Ptrace: len(cgroups) > 0 || p.MaxProcs > 0}
	if pty := p.streams.terminal; pty != nil {
		attr.Foreground, attr.Ctty = true, int(pty.Side.Fd())
	}
	if err := dropDirectories(p.streams.fds[0]); err != nil {
		return err
	}
	p.pid, err = syscall.ForkExec(p.path, p.Args, &syscall.ProcAttr{Env: p.Env, Files: p.streams.files(), Sys: attr})
	if err != nil {
		return backend.NewExecError(p.Args[0], p.path, err)
	} else if attr.Ptrace {
		return p.limit(cgroups)
	}
	return nil
}

// dropDirectories gives this thread a table of descriptors of its own, in which
// a copy of other stands for each directory. Some of init's show what the sandbox
// hides, and until the exec closes them, the program's path could lead through one.
func dropDirectories(other int) error {
	if err := unix.Unshare(unix.CLONE_FILES); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return eachDescriptor(func(fd int) {
		if st := (unix.Stat_t{}); unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
			_ = unix.Dup3(other, fd, unix.O_CLOEXEC) // both are open
		}
	})
}

// limit bounds the command but not init, which must neither starve nor be killed for it.
func (p *process) limit(cgroups []int) error {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(p.pid, nil, unix.WALL, nil)
	}
	for _, fd := range cgroups {
		_, joinErr := unix.Write(fd, []byte(strconv.Itoa(p.pid)))
		err = errors.Join(err, joinErr)
	}
	if p.MaxProcs > 0 {
		// The kernel counts every thread of the user namespace, init's too. This one is about to end.
		threads, listErr := os.ReadDir("/proc/self/task")
		limit := uint64(p.MaxProcs + len(threads) - 1)
		err = errors.Join(err, listErr, unix.Prlimit(p.pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	}
	if err != nil {
		return fmt.Errorf("applying the limits: %w", err)
	}
	return unix.PtraceDetach(p.pid)
}

// makeSpareThreads has Go's runtime make the threads that init will need, so that [process.limit] counts them.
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

// killAll ends every process in the sandbox but init.
func killAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // there may be none
}

// wait returns the command's status, once it and whatever it left running have ended.
func (p *process) wait(to *launcher) (result syscall.WaitStatus) {
	defer p.streams.finish()
	for ended := false; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return result
		case ended || pid != p.pid:
		case status.Stopped():
			to.tell(backend.Report{Stopped: status.StopSignal()})
		default:
			result, ended = status, true
			killAll()
		}
	}
}
