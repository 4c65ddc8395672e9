package spawn

import (
	"io/fs"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// Package syscall lacks these.
const (
	oPath      = 0x200000
	mfdCloexec = 1
)

// A Process is a started bubblewrap. Its init waits for a message, and ends when Channel is closed.
type Process struct {
	Path string
	// Channel is one end of a SOCK_SEQPACKET pair.
	Channel int
	// Output is a file in memory with all that bubblewrap and init print.
	Output *os.File
	// TimerSlack, if not 0, is the caller's, for init to go back to.
	TimerSlack Slack
	pid        int
}

// A RunError means that bubblewrap itself could not be run.
type RunError struct{ fs.PathError }

// Start runs the bubblewrap at path. It inherits a file for each of contents, from [FirstFileFD] on.
func Start(path string, options Options, contents []string) (*Process, error) {
	var files inherited
	defer files.close()
	empty := files.open(os.DevNull, syscall.O_RDONLY)
	fds := []uintptr{
		0: empty,
		// By descriptor, since the sandbox may not see where sbx is installed.
		executableFD: files.open("/proc/self/exe", oPath),
		optionsFD:    files.make(encode(options)),
	}
	for _, content := range contents {
		if content == "" {
			fds = append(fds, empty)
		} else {
			fds = append(fds, files.make([]byte(content)))
		}
	}
	if files.err != nil {
		return nil, files.err
	}

	output, err := MemoryFile(nil)
	if err != nil {
		return nil, err
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		output.Close()
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer syscall.Close(pair[1])
	fds[1], fds[2], fds[ChannelFD] = output.Fd(), output.Fd(), uintptr(pair[1])

	p := &Process{Path: path, Channel: pair[0], Output: output}
	args := []string{path, "--args", strconv.Itoa(optionsFD), "/proc/self/fd/" + strconv.Itoa(executableFD), InitArg}
	// A session of its own keeps the terminal's signals, and the terminal, from it.
	p.pid, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Dir: "/", Files: fds, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		p.Close()
		return nil, &RunError{fs.PathError{Op: "run", Path: path, Err: err}}
	}
	return p, nil
}

// Wait waits for bubblewrap, which ends when init has. The channel tells how it went.
func (p *Process) Wait() {
	for p.pid > 0 {
		if _, err := syscall.Wait4(p.pid, nil, 0, nil); err != syscall.EINTR {
			p.pid = 0
		}
	}
}

// Close ends the sandbox and waits until it has gone.
func (p *Process) Close() {
	syscall.Close(p.Channel)
	p.Wait()
	p.Output.Close()
}

func encode(options Options) (encoded []byte) {
	for _, option := range options {
		for _, word := range option {
			encoded = append(append(encoded, word...), 0)
		}
	}
	return encoded
}

// MemoryFile returns a file that holds data and has no name.
func MemoryFile(data []byte) (*os.File, error) {
	fd, _, errno := syscall.Syscall(sysMemfdCreate, uintptr(unsafe.Pointer(unsafe.StringData("sbx\x00"))), mfdCloexec, 0)
	if errno != 0 {
		return nil, os.NewSyscallError("memfd_create", errno)
	}
	f := os.NewFile(fd, "memory")
	if _, err := f.WriteAt(data, 0); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// inherited collects the files that only bubblewrap keeps, and the last failure to get one.
type inherited struct {
	files []*os.File
	err   error
}

func (in *inherited) open(path string, flags int) uintptr {
	fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0) // os.Open would start the poller first
	if err != nil {
		in.err = &fs.PathError{Op: "open", Path: path, Err: err}
		return 0
	}
	in.files = append(in.files, os.NewFile(uintptr(fd), path))
	return uintptr(fd)
}

func (in *inherited) make(data []byte) uintptr {
	f, err := MemoryFile(data)
	if err != nil {
		in.err = err
		return 0
	}
	in.files = append(in.files, f)
	return f.Fd()
}

func (in *inherited) close() {
	for _, f := range in.files {
		f.Close()
	}
}
