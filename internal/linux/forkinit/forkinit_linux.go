// Package forkinit starts an init, or the bubblewrap around one. Like package shortcut it imports next
// to nothing, so that a run can have its namespaces made while the rest of sbx is being initialised.
package forkinit

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// A Request is a program to start. It inherits its channel as descriptor 3, sbx's program as 4,
// since a sandbox may not see where that is installed, and then a file for each of Contents.
type Request struct {
	Path           string
	Args, Contents []string
	// Enclosed, if not 0, is the Landlock ABI with which to [Enclose] it.
	Enclosed int
}

// A Process has been started. Channel is the other end of its socket, and Output a file in memory with all that it prints.
type Process struct{ PID, Channel, Output int }

// A RunError is the program's own failure to start.
type RunError struct{ error }

func (e RunError) Unwrap() error { return e.error }

// ahead is what [Ahead] has started, until Start takes it.
var ahead atomic.Pointer[started]

type started struct {
	Request
	// The rest is set once done is closed.
	done chan struct{}
	Process
	err error
}

// Ahead starts what the next call of [Start] is expected to ask for.
func Ahead(r Request) {
	s := &started{Request: r, done: make(chan struct{})}
	ahead.Store(s)
	start := func() {
		defer close(s.done)
		s.Process, s.err = r.start()
	}
	if r.Enclosed != 0 { // which takes another thread anyway
		go start()
	} else {
		start()
	}
}

// take returns what [Ahead] has started, or nil.
func take() *started {
	if s := ahead.Swap(nil); s != nil {
		if <-s.done; s.err == nil {
			return s
		}
	}
	return nil
}

// Abandon ends what [Ahead] has started, if nobody has taken it, and waits until it has gone.
func Abandon() { take().end() }

func (s *started) end() {
	if s != nil {
		syscall.Close(s.Channel) // on which it ends
		syscall.Close(s.Output)
		Wait(s.PID)
	}
}

// Start starts the program, unless [Ahead] has.
func Start(r Request) (Process, error) {
	a := take()
	if a != nil && a.Path == r.Path && a.Enclosed == r.Enclosed && slices.Equal(a.Args, r.Args) && slices.Equal(a.Contents, r.Contents) {
		return a.Process, nil
	}
	a.end()
	return r.start()
}

func (r Request) start() (p Process, err error) {
	if r.Enclosed == 0 {
		return r.fork()
	}
	err = Enclose(r.Enclosed, func() (err error) {
		p, err = r.fork()
		return err
	})
	return p, err
}

const pathOnly = 0x200000 // O_PATH

func (r Request) fork() (p Process, err error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return p, os.NewSyscallError("socketpair", err)
	}
	theirs := []int{pair[1]}
	defer func() {
		if err != nil {
			theirs = append(theirs, p.Channel, p.Output)
		}
		for _, fd := range theirs {
			syscall.Close(fd)
		}
	}()
	inherit := func(fd int, openErr error) uintptr {
		theirs, err = append(theirs, fd), errors.Join(err, openErr)
		return uintptr(fd)
	}
	p.Channel = pair[0]
	p.Output, err = MemoryFile("")
	empty := inherit(open(os.DevNull, syscall.O_RDONLY))
	fds := []uintptr{empty, uintptr(p.Output), uintptr(p.Output), uintptr(pair[1]), inherit(open("/proc/self/exe", pathOnly))}
	for _, content := range r.Contents {
		if content == "" {
			fds = append(fds, empty)
		} else {
			fds = append(fds, inherit(MemoryFile(content)))
		}
	}
	if err != nil {
		return p, err
	}
	// A session of its own keeps the terminal's signals, and the terminal, from it.
	if p.PID, err = syscall.ForkExec(r.Path, r.Args, &syscall.ProcAttr{Dir: "/", Files: fds, Sys: &syscall.SysProcAttr{Setsid: true}}); err != nil {
		err = RunError{&fs.PathError{Op: "run", Path: r.Path, Err: err}}
	}
	return p, err
}

func open(path string, flags int) (int, error) {
	fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// MemoryFile returns a file that holds text and has no name, or -1.
func MemoryFile(text string) (int, error) {
	const closeOnExec = 1
	call, name := uintptr(319), [...]byte{'s', 'b', 'x', 0} // package syscall lacks the number for amd64
	if runtime.GOARCH == "arm64" {
		call = 279
	}
	fd, _, errno := syscall.RawSyscall(call, uintptr(unsafe.Pointer(&name)), closeOnExec, 0)
	if errno != 0 {
		return -1, os.NewSyscallError("memfd_create", errno)
	}
	for done := 0; done < len(text); {
		n, err := syscall.Pwrite(int(fd), []byte(text[done:]), int64(done))
		if done += n; err != nil {
			syscall.Close(int(fd))
			return -1, os.NewSyscallError("pwrite", err)
		}
	}
	return int(fd), nil
}

// Wait waits for a process to end. Its channel tells how it went.
func Wait(pid int) {
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// Bare returns the Request for the init of a sandbox with no namespaces. It is enclosed, or not started, whatever the ABI.
func Bare(abi int) Request {
	return Request{Path: "/proc/self/exe", Args: []string{"sbx", "--sbx-bare-init"}, Enclosed: max(abi, 1)}
}

// Usual is what package bwrap asks for first on nearly every host. If it asks for anything else, [Ahead] has only wasted time.
var Usual = Request{
	Path: "/usr/bin/bwrap",
	Args: []string{"/usr/bin/bwrap", "--args", "5", "/proc/self/fd/4", "--sbx-init"},
	Contents: []string{"--unshare-user\x00--unshare-pid\x00--unshare-ipc\x00--unshare-uts\x00--unshare-net\x00--unshare-cgroup-try\x00--as-pid-1\x00" +
		"--cap-drop\x00ALL\x00--cap-add\x00CAP_SYS_ADMIN\x00--cap-add\x00CAP_SYS_CHROOT\x00--cap-add\x00CAP_NET_ADMIN\x00--cap-add\x00CAP_NET_BIND_SERVICE\x00" +
		"--cap-add\x00CAP_NET_RAW\x00--cap-add\x00CAP_SYS_PTRACE\x00--cap-add\x00CAP_SETPCAP\x00--bind\x00/\x00/\x00--proc\x00/proc\x00"},
}
