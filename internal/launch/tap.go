package launch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/stdio"
)

// A tap passes on a command's standard error, if that is a pipe or a socket, and copies it to a listener. The kernel
// refuses a hidden file unseen, so the command's complaint is the only sign of it. The zero tap does nothing.
type tap struct {
	relay *stdio.Relay
	// input is the command's end, until that has started.
	input *os.File
}

// openTap puts a pipe in the place of standard error, and of standard output if that is the same, so that their order is kept.
func openTap(streams *[3]*os.File, listener io.Writer) (t tap) {
	info, err := streams[2].Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return t
	}
	to, err := duplicate(streams[2])
	if err != nil {
		return t
	}
	out, in, err := os.Pipe()
	if err != nil {
		to.Close()
		return t
	}
	if other, err := streams[1].Stat(); err == nil && os.SameFile(info, other) {
		streams[1] = in
		passOnClosing(to, out)
	}
	streams[2] = in
	in.Fd() // which makes it block, as programs expect
	return tap{stdio.StartRelay(io.MultiWriter(to, listener), out, to), in}
}

func duplicate(f *os.File) (copied *os.File, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 3) }); closed != nil || err != nil {
		return nil, cmp.Or(closed, err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// passOnClosing closes the pipe once nobody reads from to. "tail -f" ends on that, without writing.
func passOnClosing(to, pipe *os.File) {
	reader, err1 := duplicate(to)
	writers, err2 := duplicate(pipe)
	go func() {
		defer reader.Close()
		defer writers.Close()
		if err1 != nil || err2 != nil {
			return
		}
		fds := []unix.PollFd{{Fd: number(reader)}, {Fd: number(writers)}}
		for _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR); _, err = unix.Poll(fds, -1) {
		}
		if fds[0].Revents != 0 {
			pipe.Close()
		}
	}()
}

// number is Fd, which would make every copy of the descriptor block.
func number(f *os.File) (n int32) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n = int32(fd) }) // it is open
	}
	return n
}

func (t tap) started() { t.input.Close() }

// flush passes on all that the command has written. A reader that has stopped holds up neither a killed command nor a late one.
func (t tap) flush(status syscall.WaitStatus, late context.Context) {
	if t.relay == nil {
		return
	}
	done := make(chan struct{})
	go func() { t.relay.Flush(); close(done) }()
	if !status.Signaled() {
		select {
		case <-done:
		case <-late.Done():
		}
	}
	select {
	case <-done:
	case <-time.After(deliveryGrace):
	}
}
