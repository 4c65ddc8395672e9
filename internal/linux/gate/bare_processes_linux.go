package gate

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/proc"
)

// With no PID namespace, the user's other processes are in the command's reach. These calls name their
// target in a register, so the kernel can carry them out once that is known to be the sandbox's.
// Signals come here only before Linux 6.12, from which Landlock judges them.

func (r *request) serveProcess() (answer, bool) {
	const ioprioProcess = 1 // IOPRIO_WHO_PROCESS, after which come the group and the user, as for setpriority
	switch r.call {
	case unix.SYS_KILL:
		if r.int(0) == -1 {
			return r.signalAll(unix.Signal(r.int(1))), true
		}
		return r.reach(r.int(0)), true
	case unix.SYS_FCNTL: // only F_SETOWN
		return r.reach(r.int(2)), true
	case unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR:
		return r.reach(max(r.int(0), 0)), true // the kernel refuses a negative one
	case unix.SYS_SETPRIORITY:
		return r.reachKind(r.int(0), r.int(1)), true
	case unix.SYS_IOPRIO_SET:
		return r.reachKind(r.int(0)-ioprioProcess, r.int(1)), true
	}
	return pass, false
}

func (r *request) reachKind(kind, who int) answer {
	switch {
	case kind == unix.PRIO_PROCESS && who >= 0:
		return r.reach(who)
	case kind == unix.PRIO_PGRP && who >= 0:
		return r.reach(-who)
	}
	return result(unix.EPERM)
}

// reach judges a process, or with a minus sign a group. 0 is the caller's own. A group cannot span sessions,
// and no command can join init's, so one that has a member in the sandbox has no other.
func (r *request) reach(target int) answer {
	inGroup := func(pid int) bool {
		group, err := unix.Getpgid(pid)
		return err == nil && group == -target
	}
	if target == 0 || target > 0 && r.isInside(target) || target < 0 && -target != os.Getpid() && slices.ContainsFunc(proc.Offspring(), inGroup) {
		return pass
	} else if _, err := unix.Getpgid(max(target, -target)); err != nil {
		return result(unix.ESRCH)
	}
	return result(unix.EPERM)
}

// signalAll gives a command's signal for every process to the others in the sandbox, one by one.
func (r *request) signalAll(sig unix.Signal) answer {
	status, err := r.readStatus()
	if err != nil {
		return result(err)
	}
	err = unix.ESRCH
	for _, pid := range proc.Offspring() {
		if pid != status.process && unix.Kill(pid, sig) == nil {
			err = nil
		}
	}
	return result(err)
}
