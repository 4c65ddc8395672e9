package terminal

import (
	"bytes"

	"golang.org/x/sys/unix"
)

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
