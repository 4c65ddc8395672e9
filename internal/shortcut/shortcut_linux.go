package shortcut

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"sbx/internal/selfpipe"
)

// Take sets Own, and takes the shortcut if there is one. It exits if that was all there was to do.
func Take() {
	if Own = invocation(); Own == nil {
		return
	}
	conn, ok := dial(Name(Own.Key))
	if !ok {
		return
	}
	signals, caught := selfpipe.Catch() // before the command can start
	bell, _, errno := syscall.RawSyscall(syscall.SYS_EVENTFD2, 0, syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if errno == 0 {
		defer syscall.Close(int(bell))
	}
	if !caught || errno != 0 || !send(conn, Own, int(bell)) {
		syscall.Close(conn)
		return
	}
	if value := await(int(bell), conn, signals); value >= Exited && value < Attend {
		syscall.Exit(int(value - Exited))
	}
	Taken = conn
}

// invocation returns nil if a client would have more to do than to make a call, as it has with a terminal.
func invocation() *Invocation {
	tail, forAgent := split(os.Args)
	if len(tail) == 0 || isTerminal(0) || isTerminal(1) || isTerminal(2) {
		return nil
	}
	var program syscall.Stat_t
	dir, err := syscall.Getwd()
	if err != nil || syscall.Stat("/proc/self/exe", &program) != nil {
		return nil
	}
	own := &Invocation{Tail: tail}
	if forAgent {
		own.Parent = os.Getppid()
	}
	words, env := os.Args[:len(os.Args)-len(tail)], syscall.Environ()
	if !isShell(os.Args[0]) { // whose client goes by no others
		own.Env, env = env, []string{os.Getenv("HOME"), os.Getenv("PATH")}
	}
	key := make([]byte, 0, 4<<10)
	for _, n := range append(inherited(), int64(program.Dev), int64(program.Ino), program.Size, program.Mtim.Nano(), int64(own.Parent), int64(len(words)), int64(len(env))) {
		key = append(strconv.AppendInt(key, n, 16), 0)
	}
	for _, list := range [][]string{{dir}, words, env} {
		for _, word := range list {
			key = append(append(key, word...), 0)
		}
	}
	own.Key = string(key)
	return own
}

func isTerminal(fd uintptr) bool {
	var modes syscall.Termios
	_, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, fd, syscall.TCGETS, uintptr(unsafe.Pointer(&modes)))
	return errno == 0
}

// inherited has at least what proc.Own finds.
func inherited() []int64 {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	priority, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0) // cannot fail for this process
	all := append(make([]int64, 0, 48), int64(umask), int64(priority), selfpipe.Ignored())
	_ = syscall.Exec("", nil, nil) // which has Go put back the limit on open files
	const resources = 10           // up to RLIMIT_AS
	for resource := range resources {
		var limit syscall.Rlimit
		_ = syscall.Getrlimit(resource, &limit) // each exists
		all = append(all, int64(limit.Cur), int64(limit.Max))
	}
	return all
}

// dial connects to a keeper of this user's. If it looks elsewhere than profile.Places.Keepers, it only finds none.
func dial(name string) (conn int, ok bool) {
	state := os.Getenv("XDG_STATE_HOME")
	if state == "" || state[0] != '/' {
		state = os.Getenv("HOME") + "/.local/state"
	}
	path := state + "/sbx/kept/" + name
	if state[0] != '/' {
		return 0, false
	} else if len(path) >= len(syscall.RawSockaddrUnix{}.Path) {
		const pathOnly = 0x200000 // O_PATH
		fd, err := syscall.Open(path, pathOnly|syscall.O_CLOEXEC, 0)
		if err != nil {
			return 0, false
		}
		defer syscall.Close(fd)
		path = "/proc/self/fd/" + strconv.Itoa(fd)
	}
	conn, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, false
	}
	if syscall.Connect(conn, &syscall.SockaddrUnix{Name: path}) == nil {
		// The directory may be another user's, who would be given the environment and the streams.
		if peer, err := syscall.GetsockoptUcred(conn, syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil && int(peer.Uid) == syscall.Geteuid() {
			return conn, true
		}
	}
	syscall.Close(conn)
	return 0, false
}

// send reports whether it has sent all. A keeper does nothing for a part.
func send(conn int, own *Invocation, bell int) bool {
	text := append(append(make([]byte, 0, 8<<10), Mark...), own.Key...)
	for _, list := range [][]string{own.Env, {""}, own.Tail} {
		for _, word := range list {
			text = append(append(text, word...), 0)
		}
	}
	// As a backend.Channel has a string: the message's length in four bytes, the string's as a varint, and the string.
	message, size := make([]byte, 4, len(text)+16), len(text)
	for ; size >= 0x80; size >>= 7 {
		message = append(message, byte(size)|0x80)
	}
	message = append(append(message, byte(size)), text...)
	for i := range 4 {
		message[i] = byte((len(message) - 4) >> (24 - 8*i))
	}
	n, err := syscall.SendmsgN(conn, message, syscall.UnixRights(0, 1, 2, bell), nil, syscall.MSG_NOSIGNAL)
	return err == nil && n == len(message)
}

// await returns what the keeper has added to bell. That is 0 if a signal comes first, or the connection
// ends, or it takes so long that starting up makes no difference. Only a client knows when to give up.
func await(bell, conn, signals int) (value uint64) {
	type pollFD struct {
		fd           int32
		events, seen int16
	}
	fds := [...]pollFD{{int32(bell), syscall.EPOLLIN, 0}, {int32(conn), syscall.EPOLLRDHUP, 0}, {int32(signals), syscall.EPOLLIN, 0}}
	left := syscall.Timespec{Sec: 1}
	for errno := syscall.EINTR; errno == syscall.EINTR; {
		errno = poll(unsafe.Pointer(&fds), len(fds), &left)
	}
	_, _, _ = syscall.RawSyscall(syscall.SYS_READ, uintptr(bell), uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value)) // it may not have been rung
	return value
}

// poll tells the runtime that the call will block. It would otherwise look at the thread every 20 µs, and its own poller costs a second thread's wake-up.
//
//go:nosplit
//go:norace
func poll(fds unsafe.Pointer, n int, left *syscall.Timespec) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(fds), uintptr(n), uintptr(unsafe.Pointer(left)), 0, 0, 0)
	exitsyscall()
	return errno
}

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
