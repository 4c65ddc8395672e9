package terminal

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// forever is the timeout that never comes.
const forever = -time.Millisecond

// wait reports whether fd is ready for events within the timeout, and whether Close has been called.
func (t *Terminal) wait(fd int, events int16, timeout time.Duration) (ready, closing bool) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(t.wake[0]), Events: unix.POLLIN}}
	for errors.Is(poll(fds, timeout), unix.EINTR) {
	}
	return fds[0].Revents != 0, fds[1].Revents != 0
}

func (t *Terminal) readable(fd int) bool {
	ready, _ := t.wait(fd, unix.POLLIN, 0)
	return ready
}

func (t *Terminal) relayOutput() {
	master := int(t.master.Fd())
	_ = unix.SetNonblock(master, true) // cannot fail on an open descriptor
	for {
		_, closing := t.wait(master, unix.POLLIN, forever)
		t.mu.Lock()
		open := t.flushOutput()
		t.mu.Unlock()
		if closing || !open {
			return
		}
	}
}

// maxFlush is more than a terminal can buffer. It keeps a noisy command from holding the lock.
const maxFlush = 256 << 10

// flushOutput shows what the command has written. It returns false once its terminal is closed.
func (t *Terminal) flushOutput() bool {
	var buf [32 << 10]byte
	for total := 0; total < maxFlush; {
		n, err := t.gather(buf[:len(buf)-1])
		if n <= 0 {
			return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)
		}
		if buf[n-1] == '\r' { // keep a line end in one piece
			more, _ := unix.Read(int(t.master.Fd()), buf[n:n+1])
			n += max(more, 0)
		}
		total += n
		// Before showing it: this may be a password prompt, with echo just turned off.
		inner := t.watch()
		t.setOutputModes(inner)
		data := buf[:n]
		for len(t.echo) > 0 && len(data) > 0 && t.echo[0] == data[0] {
			t.echo, data = t.echo[1:], data[1:]
		}
		if len(data) > 0 {
			t.echo = nil
		}
		if t.show(data); t.Listener != nil {
			_, _ = t.Listener.Write(data) // it only listens
		}
	}
	return true
}

// gather reads all that is waiting, as far as it fits. One read gives 4 KiB at most.
func (t *Terminal) gather(buf []byte) (total int, err error) {
	for n := 1; n > 0 && total < len(buf); total += max(n, 0) {
		n, err = unix.Read(int(t.master.Fd()), buf[total:])
	}
	return total, err
}

// bulk is the size from which output is worth two changes of the terminal's modes.
const bulk = 2 << 10

// show writes output whose line ends the command's terminal has converted already.
func (t *Terminal) show(data []byte) {
	const converts = unix.OPOST | unix.ONLCR
	outer, err := unix.IoctlGetTermios(t.fd, getModes)
	switch {
	case err != nil || outer.Oflag&converts != converts:
	// The kernel converts a line at a time, which would take as long again. In a pipeline, another program could meet the changed modes.
	case len(data) >= bulk && outer.Oflag == converts && t.Streams[0] && t.Streams[1] && t.foreground() && !hasBareNewline(data):
		plain := *outer
		if plain.Oflag = 0; unix.IoctlSetTermios(t.fd, setModes, &plain) == nil {
			defer unix.IoctlSetTermios(t.fd, setModes, outer) //nolint:errcheck // the terminal may have hung up
			break
		}
		fallthrough
	default:
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) // the real one puts it back
	}
	t.write(t.fd, data)
}

func hasBareNewline(data []byte) bool {
	return bytes.Count(data, []byte("\n")) != bytes.Count(data, []byte("\r\n"))
}

// write drops data if the terminal has hung up.
func (t *Terminal) write(fd int, data []byte) {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch {
		case errors.Is(err, unix.EAGAIN):
			if ready, closing := t.wait(fd, unix.POLLOUT, forever); closing && !ready && fd != t.fd {
				return
			}
		case err == nil:
			data = data[n:]
		case !errors.Is(err, unix.EINTR):
			return
		}
	}
}
