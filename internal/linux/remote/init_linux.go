package remote

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/linux/initd"
)

// An Init is a started one, or the bubblewrap around it. It waits for a spec, and ends when the channel is closed.
type Init struct {
	Path    string
	Channel *backend.Channel
	// output is a file in memory with all that it prints.
	output *os.File
	pid    int
}

// ExecutableFD is where it inherits sbx's program, since a sandbox may not see where that is installed.
const ExecutableFD = initd.ChannelFD + 1

// StartInit runs the program at path. It inherits a file for each of contents, after ExecutableFD.
func StartInit(path string, args []string, contents ...string) (_ *Init, err error) {
	var theirs cleanup.Stack
	defer theirs.Run() //nolint:errcheck // closing only
	inherit := func(f *os.File, openErr error) uintptr {
		err = errors.Join(err, openErr)
		theirs.Close(f)
		return f.Fd()
	}
	i := &Init{Path: path}
	channel, initsEnd, err := backend.NewChannel()
	if err != nil {
		return nil, err
	}
	i.Channel = channel
	i.output, err = MemoryFile("")
	empty := inherit(os.Open(os.DevNull))
	fds := []uintptr{
		empty, i.output.Fd(), i.output.Fd(),
		initd.ChannelFD: inherit(initsEnd, nil),
		ExecutableFD:    inherit(os.OpenFile("/proc/self/exe", unix.O_PATH, 0)),
	}
	for _, content := range contents {
		if content == "" {
			fds = append(fds, empty)
		} else {
			fds = append(fds, inherit(MemoryFile(content)))
		}
	}
	if err == nil {
		// A session of its own keeps the terminal's signals, and the terminal, from it.
		if i.pid, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Dir: "/", Files: fds, Sys: &syscall.SysProcAttr{Setsid: true}}); err != nil {
			err = &backend.UnavailableError{Err: &fs.PathError{Op: "run", Path: path, Err: err}}
		}
	}
	if err != nil {
		i.Close()
		return nil, err
	}
	return i, nil
}

// MemoryFile returns a file that holds text and has no name.
func MemoryFile(text string) (*os.File, error) {
	fd, err := unix.MemfdCreate("sbx", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	_, err = f.WriteAt([]byte(text), 0)
	return f, err
}

// wait waits for the process. The channel tells how it went.
func (i *Init) wait() {
	for i.pid > 0 {
		if _, err := syscall.Wait4(i.pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			i.pid = 0
		}
	}
}

// printed returns what it has printed so far.
func (i *Init) printed() string {
	const enough = 16 << 10
	text, _ := io.ReadAll(io.NewSectionReader(i.output, 0, enough)) // it is in memory
	return strings.TrimSpace(string(text))
}

// Complaint is for when the channel has closed too soon.
func (i *Init) Complaint() string {
	i.wait()
	return i.printed()
}

// Close ends the sandbox and waits until it has gone.
func (i *Init) Close() {
	i.Channel.Close()
	i.wait()
	i.output.Close()
}
