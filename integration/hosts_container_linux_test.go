package integration

import (
	"errors"
	"os"
	"slices"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// containerRefuses are the calls that Docker's default profile keeps for capabilities which it does not give, or never allows.
var containerRefuses = []uint32{
	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_FANOTIFY_INIT,
	unix.SYS_USERFAULTFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_SYSLOG, unix.SYS_SETHOSTNAME,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
}

// containerGives are the capabilities of root in a container.
var containerGives = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FSETID, unix.CAP_FOWNER, unix.CAP_MKNOD, unix.CAP_NET_RAW, unix.CAP_SETGID,
	unix.CAP_SETUID, unix.CAP_SETFCAP, unix.CAP_SETPCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_SYS_CHROOT, unix.CAP_KILL, unix.CAP_AUDIT_WRITE,
}

// becomeContainer withholds what Docker's defaults do. It returns the start of the filter.
func becomeContainer() ([]unix.SockFilter, error) {
	for c := range uintptr(unix.CAP_LAST_CAP + 1) {
		if !slices.Contains(containerGives, c) && os.Getuid() == 0 {
			_ = unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) // this kernel may not know it
		}
	}
	refuse := func(errno unix.Errno) unix.SockFilter { return give(unix.SECCOMP_RET_ERRNO | uint32(errno)) }
	code := []unix.SockFilter{load(callNumber)}
	for _, call := range containerRefuses {
		code = append(code, unless(unix.BPF_JEQ, call, 1), refuse(unix.EPERM))
	}
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP
	return append(code,
		unless(unix.BPF_JEQ, unix.SYS_CLONE3, 1), refuse(unix.ENOSYS),
		unless(unix.BPF_JEQ, unix.SYS_CLONE, 3), load(firstArgument), unless(unix.BPF_JSET, namespaces, 1), refuse(unix.EPERM),
	), keepSignalsIn()
}

// keepSignalsIn stands in for a container's PID namespace: no fault in sbx can then signal a process that the tests did not start.
func keepSignalsIn() error {
	fd, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: ll.AccessFSRefer, Scoped: ll.ScopeSignal}, 0)
	if err != nil {
		return nil // before Linux 6.12
	}
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	moves := &ll.PathBeneathAttr{AllowedAccess: ll.AccessFSRefer, ParentFd: root} // which a domain forbids unless it says otherwise
	return errors.Join(err, ll.LandlockAddPathBeneathRule(fd, moves, 0), ll.LandlockRestrictSelf(fd, 0), unix.Close(fd))
}
