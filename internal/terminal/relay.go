package terminal

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// The keyboard is left alone until the command wants it, so that what is typed
// ahead reaches the shell, and a pager later in the pipeline gets its keys.
const (
	// watchEvery is how often that is checked.
	watchEvery = 20 * time.Millisecond
	// unclaimedAfter is how long a typed line waits for another reader. Nothing
	// shows that a command is waiting in poll, so it gets the line then.
	unclaimedAfter = 300 * time.Millisecond
	forever        = -time.Millisecond
)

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
	var buf [16 << 10]byte
	for total := 0; total < maxFlush; {
		n, err := unix.Read(int(t.master.Fd()), buf[:len(buf)-1])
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
		if outer, err := unix.IoctlGetTermios(t.fd, getModes); err == nil && outer.Oflag&unix.OPOST != 0 && outer.Oflag&unix.ONLCR != 0 {
			data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) // the real one puts it back
		}
		t.write(t.fd, data)
	}
	return true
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

// watch attaches if the command wants the keyboard, and returns its terminal's modes.
func (t *Terminal) watch() *unix.Termios {
	inner, err := unix.IoctlGetTermios(int(t.master.Fd()), getModes)
	if err != nil {
		return &t.saved
	}
	if t.attached || !t.foreground() {
		return inner
	}
	if !t.Streams[0] || !t.readable(t.fd) {
		t.pendingSince = time.Time{}
	} else if t.pendingSince.IsZero() {
		t.pendingSince = time.Now()
	}
	unclaimed := !t.pendingSince.IsZero() && time.Since(t.pendingSince) > unclaimedAfter
	changed := inner.Lflag != t.Modes.Lflag || inner.Iflag != t.Modes.Iflag || inner.Oflag != t.Modes.Oflag
	if changed || unclaimed || hasReader(int(t.probe.Fd())) {
		t.takeKeyboard(inner)
	}
	return inner
}

// takeKeyboard passes on the lines typed so far, and attaches.
func (t *Terminal) takeKeyboard(inner *unix.Termios) bool {
	var typed []byte
	outer, err := unix.IoctlGetTermios(t.fd, getModes)
	// In raw mode an end-of-file that was typed ahead would read as a NUL.
	for err == nil && outer.Lflag&unix.ICANON != 0 && len(typed) < maxTypedAhead && t.readable(t.fd) {
		var line [maxTypedAhead]byte
		var n int
		if n, err = unix.Read(t.fd, line[:]); err != nil {
			break
		}
		if outer.Lflag&inner.Lflag&unix.ECHO != 0 {
			t.echo = append(t.echo, bytes.ReplaceAll(line[:n], []byte("\n"), []byte("\r\n"))...)
		}
		if typed = append(typed, line[:n]...); n == 0 || line[n-1] != '\n' {
			typed = append(typed, inner.Cc[unix.VEOF])
		}
	}
	t.remember(typed)
	attached := t.attach()
	_, _ = unix.Write(int(t.master.Fd()), typed) // it fits an empty queue, and must not wait under the lock
	return attached
}

const maxTypedAhead = 4096

func (t *Terminal) relayInput() {
	var buf [4096]byte
	for attached := false; ; {
		fd, timeout := -1, watchEvery
		if attached {
			fd, timeout = t.fd, forever
		}
		if _, closing := t.wait(fd, unix.POLLIN, timeout); closing {
			return
		}
		t.mu.Lock()
		if t.attached && !t.foreground() {
			t.detach()
		}
		t.watch()
		n, hungUp := 0, false
		if attached = t.attached; attached && t.readable(t.fd) {
			var err error
			n, err = unix.Read(t.fd, buf[:])
			hungUp = n <= 0 && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN)
			n = max(n, 0)
			t.remember(buf[:n])
			t.interrupted = t.interrupted || bytes.IndexByte(buf[:n], t.saved.Cc[unix.VINTR]) >= 0
		}
		t.mu.Unlock()
		if hungUp {
			return
		}
		t.write(int(t.master.Fd()), buf[:n])
	}
}
