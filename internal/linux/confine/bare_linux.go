package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"sbx/internal/linux/forkinit"
)

// newRuleset governs signals too, where it can, and leaves moves between directories as they are.
func newRuleset(abi int, attr ll.RulesetAttr) (_ *Ruleset, err error) {
	if attr.HandledAccessFS |= ll.AccessFSRefer; abi >= abiScopes {
		attr.Scoped = ll.ScopeSignal
	}
	r := &Ruleset{}
	if r.fd, err = ll.LandlockCreateRuleset(&attr, 0); err != nil {
		return nil, fmt.Errorf("applying Landlock: %w", err)
	}
	r.allowPath("/", ll.AccessFSRefer)
	return r, nil
}

// NewBareRuleset leaves the command nothing to do by itself but use the devices, and run what is given to [Ruleset.AllowRead].
func NewBareRuleset(abi int, devices []string) (*Ruleset, error) {
	write, read := uint64(ll.AccessFSWriteFile), uint64(ll.AccessFSReadFile)
	if abi >= abiTruncate {
		write |= ll.AccessFSTruncate
	}
	attr := ll.RulesetAttr{HandledAccessFS: write | read | changeNames}
	if abi >= abiPorts {
		attr.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	r, err := newRuleset(abi, attr)
	if err != nil {
		return nil, err
	}
	r.write, r.read = write, read
	r.allowPath("/proc", changeNames) // no name there can change, and the kernel gives its usual errors
	for _, path := range devices {
		r.allowPath(path, write|read)
	}
	return r, nil
}

// ProbeBare says why this host cannot give a bare sandbox, or returns nil.
func ProbeBare() error {
	mode := BareMode(UsableABI())
	if !mode.Gated() {
		return errors.New(mode.NoGate)
	} else if err := canInspect(mode); err != nil {
		return err
	}
	return forkinit.Enclose(mode.LandlockABI, func() error {
		// A filter that hands over none of the calls which this thread has yet to make.
		const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
		listener, err := loadFilter(Variant{SocketsBrokered, FilesPlain}.File(runtime.GOARCH), flags)
		if err != nil {
			return err
		}
		unix.Close(listener)
		return CheckBare()
	})
}

// CheckBare fails if the calling thread could not be the init of a bare sandbox.
func CheckBare() error {
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil || held[0].Permitted|held[1].Permitted != 0 {
		return errors.Join(errors.New("init has capabilities, which it would lend to the command"), err)
	}
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is not that of this PID namespace")
	}
	return nil
}

// shieldInit keeps commands from the calling thread. It is in their Landlock domain, which would let them signal it,
// and so all of init. The filter also spares Go's runtime, on this thread, a wait for the gate when it signals another.
func shieldInit() error {
	pid, tid := uint32(os.Getpid()), uint32(unix.Gettid())
	const number, firstArgument = 0, 16 // in struct seccomp_data, with the lower half first
	var code []unix.SockFilter
	// refuse takes offsets, each followed by the value that must be there.
	refuse := func(call uint32, conditions ...uint32) {
		conditions = append([]uint32{number, call}, conditions...)
		for i := 0; i < len(conditions); i += 2 {
			code = append(code,
				unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: conditions[i]},
				unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: conditions[i+1], Jf: uint8(len(conditions) - i - 1)})
		}
		code = append(code, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
	}
	for _, call := range []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO} {
		refuse(call, firstArgument, tid)
	}
	refuse(unix.SYS_TGKILL, firstArgument, pid)
	refuse(unix.SYS_RT_TGSIGQUEUEINFO, firstArgument, pid)
	refuse(unix.SYS_FCNTL, firstArgument+8, unix.F_SETOWN, firstArgument+16, tid)
	refuse(unix.SYS_SETPGID, firstArgument+8, pid) // a terminal's signals go to a whole group
	code = append(code, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	_, err := loadProgram(unsafe.Slice((*byte)(unsafe.Pointer(&code[0])), len(code)*unix.SizeofSockFilter), 0)
	return err
}
