package bwrap

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/linux/initd"
)

// A bubblewrap is a started one. Its init waits for a spec, and ends when the channel is closed.
type bubblewrap struct {
	path    string
	channel *backend.Channel
	// output is a file in memory with all that bubblewrap and init print.
	output *os.File
	pid    int
}

// spawn runs the bubblewrap at path. It inherits a file for each of contents, from firstFileFD on.
func spawn(path string, options Options, contents []string) (_ *bubblewrap, err error) {
	var theirs cleanup.Stack
	defer theirs.Run() //nolint:errcheck // closing only
	inherit := func(f *os.File, openErr error) uintptr {
		err = errors.Join(err, openErr)
		theirs.Close(f)
		return f.Fd()
	}
	b := &bubblewrap{path: path}
	channel, initsEnd, err := backend.NewChannel()
	if err != nil {
		return nil, err
	}
	b.channel = channel
	b.output, err = memoryFile("")
	empty := inherit(os.Open(os.DevNull))
	fds := []uintptr{
		empty, b.output.Fd(), b.output.Fd(),
		initd.ChannelFD: inherit(initsEnd, nil),
		// By descriptor, since the sandbox may not see where sbx is installed.
		executableFD: inherit(os.OpenFile("/proc/self/exe", unix.O_PATH, 0)),
		optionsFD:    inherit(memoryFile(strings.Join(slices.Concat(options...), "\x00") + "\x00")),
	}
	for _, content := range contents {
		if content == "" {
			fds = append(fds, empty)
		} else {
			fds = append(fds, inherit(memoryFile(content)))
		}
	}
	if err == nil {
		args := []string{path, "--args", strconv.Itoa(optionsFD), "/proc/self/fd/" + strconv.Itoa(executableFD), string(backend.RoleInit)}
		// A session of its own keeps the terminal's signals, and the terminal, from it.
		if b.pid, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Dir: "/", Files: fds, Sys: &syscall.SysProcAttr{Setsid: true}}); err != nil {
			err = &backend.UnavailableError{Err: &fs.PathError{Op: "run", Path: path, Err: err}}
		}
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// memoryFile returns a file that holds text and has no name.
func memoryFile(text string) (*os.File, error) {
	fd, err := unix.MemfdCreate("sbx", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	_, err = f.WriteAt([]byte(text), 0)
	return f, err
}

// wait waits for bubblewrap, which ends when init has. The channel tells how it went.
func (b *bubblewrap) wait() {
	for b.pid > 0 {
		if _, err := syscall.Wait4(b.pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			b.pid = 0
		}
	}
}

// printed returns what bubblewrap and init have printed so far.
func (b *bubblewrap) printed() string {
	const enough = 16 << 10
	text, _ := io.ReadAll(io.NewSectionReader(b.output, 0, enough)) // it is in memory
	return strings.TrimSpace(string(text))
}

// complaint is for when the channel has closed too soon.
func (b *bubblewrap) complaint() string {
	b.wait()
	return b.printed()
}

// close ends the sandbox and waits until it has gone.
func (b *bubblewrap) close() {
	b.channel.Close()
	b.wait()
	b.output.Close()
}
