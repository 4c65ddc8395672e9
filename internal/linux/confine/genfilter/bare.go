//go:build generator && linux

package main

import (
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"sbx/internal/linux/confine"
)

func isNot(arg uint, value uint64) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareNotEqual, Operand1: value}
}

// From asm-generic/sockios.h.
const fioSetOwn = 0x8901

// bareRules stand in for the namespaces that a bare sandbox lacks.
func bareRules(v confine.Variant) []rule {
	all := []rule{
		// Once init has been killed, a listener of the command's own would get these calls, and could let them all through.
		refuse("seccomp", unix.EBUSY, masked(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
		// These have their flags or their target where neither a filter nor init could hold them still. Programs fall back on older calls.
		refuse("openat2", unix.ENOSYS), refuse("pidfd_send_signal", unix.ENOSYS),
		refuse("fcntl", unix.EPERM, is(1, unix.F_SETOWN_EX)), refuse("ioctl", unix.EPERM, is(1, fioSetOwn)), refuse("ioctl", unix.EPERM, is(1, unix.SIOCSPGRP)),
		// These would be the host's.
		refuse("mq_open", unix.ENOSYS), refuse("mq_unlink", unix.ENOSYS), refuse("uselib", unix.ENOSYS),
		refuse("socketpair", unix.EOPNOTSUPP, isNot(0, unix.AF_UNIX)),
		notify("open", masked(1, unix.O_PATH, 0)), notify("openat", masked(2, unix.O_PATH, 0)),
		notify("prlimit64", isNot(0, 0), isNot(2, 0)), notify("setpriority", isNot(0, unix.PRIO_PROCESS)), notify("setpriority", isNot(1, 0)),
	}
	for _, kind := range []uint64{unix.SOCK_DGRAM, unix.SOCK_RAW} { // which can send to any path with no connect
		all = append(all, refuse("socketpair", unix.EPERM, isExactly(0, unix.AF_UNIX), masked(1, sockTypeMask, kind)))
	}
	for _, mode := range []uint64{unix.R_OK, unix.W_OK} {
		all = append(all, notify("access", masked(1, mode, mode)), notify("faccessat", masked(2, mode, mode)))
	}
	// No send on a UDP socket succeeds by itself, so one that these rules miss only fails.
	datagrams := masked(0, 0xffffffff&^(confine.DatagramFDs-1), confine.FirstDatagramFD)
	// TCP Fast Open connects with no connect, or long after it.
	all = append(all, refuse("setsockopt", unix.ENOPROTOOPT, is(1, unix.IPPROTO_TCP), is(2, unix.TCP_FASTOPEN_CONNECT)))
	for _, send := range []struct {
		call  string
		flags uint
	}{{"sendto", 3}, {"sendmsg", 2}, {"sendmmsg", 3}} {
		all = append(all, refuse(send.call, unix.EOPNOTSUPP, masked(send.flags, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN)),
			notify(send.call, datagrams, masked(send.flags, unix.MSG_FASTOPEN, 0)))
	}
	all = append(all, notify("write", datagrams), notify("writev", datagrams), notify("sendto", masked(3, unix.MSG_FASTOPEN, 0), isNot(4, 0)))
	// To join a multicast group, the kernel sends a packet. A routing header gives one another first stop.
	for _, option := range []uint64{unix.IP_OPTIONS, unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP} {
		all = append(all, refuse("setsockopt", unix.EPERM, is(1, unix.IPPROTO_IP), is(2, option)))
	}
	for _, option := range []uint64{unix.IPV6_ADD_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP, unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS} {
		all = append(all, refuse("setsockopt", unix.EPERM, is(1, unix.IPPROTO_IPV6), is(2, option)))
	}
	for _, call := range []string{
		"socket", "listen", "ioprio_set",
		"chown", "lchown", "fchown", "fchownat", "utime", "utimes", "futimesat", "utimensat",
		"setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr",
		"shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv", "msgctl",
	} {
		all = append(all, notify(call))
	}
	for _, call := range []string{"sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"} {
		all = append(all, notify(call, isNot(0, 0)))
	}
	for _, kind := range confine.FileSystemIoctls {
		all = append(all, notify("ioctl", masked(1, 0xff00, uint64(kind)<<8)))
	}
	if v.Files == confine.FilesBareSignals {
		all = append(all, notify("kill"), notify("tkill"), notify("tgkill"), notify("rt_sigqueueinfo"), notify("rt_tgsigqueueinfo"), notify("fcntl", is(1, unix.F_SETOWN)))
	}
	return all
}

func isExactly(arg uint, value uint64) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareEqual, Operand1: value}
}

// noNewCalls goes before a bare filter. It refuses setxattrat and all that came after it, as Linux 6.12 would:
// some of those change files, and no read-only mount stands in their way. The numbers above are other ABIs'.
var noNewCalls = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
	{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: unix.SYS_SETXATTRAT, Jf: 2},
	{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: 0x40000000, Jt: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
}
