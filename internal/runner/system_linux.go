package runner

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/proc"
)

// waitAll includes the children that tell of their end with no SIGCHLD.
const waitAll = unix.WALL

// limit bounds a traced child and lets it go. Its parent must neither starve nor be killed for it.
func limit(pid int, cgroups []int, maxProcs int) (err error) {
	for _, fd := range cgroups {
		_, joinErr := unix.Write(fd, []byte(strconv.Itoa(pid)))
		err = errors.Join(err, joinErr)
	}
	if maxProcs > 0 {
		most := uint64(maxProcs + threadsBeside(pid))
		err = errors.Join(err, unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}, nil))
	}
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // it has not run
		return fmt.Errorf("applying the limits: %w", err)
	}
	// Detaching fails until it has stopped. Waiting for that would race with the reaper.
	for unix.PtraceDetach(pid) != nil && isChild(pid) {
		time.Sleep(50 * time.Microsecond)
	}
	return nil
}

// isChild reports whether pid is a child that has not ended.
func isChild(pid int) bool {
	var info unix.Siginfo
	const trapped = 4 // CLD_TRAPPED, which a tracer is told of whatever it asks
	return unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && (info.Signo == 0 || info.Code == trapped)
}

// threadsBeside counts those of this process and of its other descendants, all of which RLIMIT_NPROC counts too.
func threadsBeside(pid int) int {
	own, _ := os.ReadDir("/proc/self/task") // too few only makes the limit stricter
	count := len(own)
	for _, p := range proc.Descendants() {
		if threads, _ := os.ReadDir(p.Path("task")); p.PID != pid {
			count += len(threads)
		}
	}
	return count
}

// hide keeps the commands from this process's memory and descriptors.
func hide() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// Busy reports whether anything is running. In a sandbox's init, every process is a descendant.
func (*Runner) Busy() bool {
	return !errors.Is(unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|waitAll, nil), unix.ECHILD)
}
