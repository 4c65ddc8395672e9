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
)

const maxTypedAhead = 4096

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
		typed = append(typed, line[:n]...)
		if n == 0 || line[n-1] != '\n' {
			typed = append(typed, inner.Cc[unix.VEOF])
		}
	}
	t.remember(typed)
	attached := t.attach()
	_, _ = unix.Write(int(t.master.Fd()), typed) // it fits an empty queue, and must not wait under the lock
	return attached
}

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
		attached = t.attached
		if attached && t.readable(t.fd) {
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

// attach makes the real terminal raw, leaving line editing and signals to the command's.
func (t *Terminal) attach() bool {
	modes, err := unix.IoctlGetTermios(t.fd, getModes)
	if err != nil || !t.foreground() {
		return false
	}
	t.saved, t.current = *modes, *modes
	t.current.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	t.current.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	t.current.Cc[unix.VMIN], t.current.Cc[unix.VTIME] = 1, 0
	t.attached = unix.IoctlSetTermios(t.fd, setModes, &t.current) == nil
	return t.attached
}

func (t *Terminal) detach() {
	if t.attached && t.foreground() {
		_ = unix.IoctlSetTermios(t.fd, setModes, &t.saved) // the terminal may have hung up
	}
	t.attached, t.pendingSince = false, time.Time{}
}

// Lines that were relayed and never read were typed ahead, for the shell.

func (t *Terminal) remember(keys []byte) {
	for _, key := range keys {
		switch {
		case key == '\r':
			t.typed = append(t.typed, '\n')
		case key == t.saved.Cc[unix.VERASE] && len(t.typed) > 0:
			t.typed = t.typed[:len(t.typed)-1]
		default:
			t.typed = append(t.typed, key)
		}
	}
	t.typed = t.typed[max(0, len(t.typed)-maxTypedAhead):]
}

// unread empties the command's input. What it returns is checked against what
// the user typed, since the shell will run it.
func (t *Terminal) unread() (lines []byte) {
	var buf [maxTypedAhead]byte
	for len(lines) < len(t.typed) {
		n, _ := unix.Read(int(t.probe.Fd()), buf[:])
		if n <= 0 {
			break
		}
		lines = append(lines, buf[:n]...)
	}
	if !bytes.HasSuffix(lines, []byte("\n")) || !bytes.Contains(append([]byte("\n"), t.typed...), append([]byte("\n"), lines...)) {
		return nil
	}
	return lines
}

func (t *Terminal) giveBack(lines []byte) {
	for _, key := range lines {
		if !t.foreground() || unix.IoctlSetPointerInt(t.fd, unix.TIOCSTI, int(key)) != nil { // many kernels forbid it
			t.write(t.fd, []byte("sbx: what you typed while the command ran was not read; type it again\n"))
			return
		}
	}
}
