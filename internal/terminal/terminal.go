// Package terminal connects the user's terminal to the command's.
//
// The command never holds the real one. If it did, it could read what is typed
// at sbx's prompts or at the shell, and draw over what sbx shows.
package terminal

import (
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Terminal is the user's terminal for the length of one run.
type Terminal struct {
	Settings
	// Listener, if set before Start, gets a copy of the command's output.
	Listener io.Writer

	fd            int
	master, probe *os.File
	wake          [2]int
	relays        sync.WaitGroup

	// mu is held to use the real terminal.
	mu sync.Mutex
	// attached is set while the real terminal is raw and keys go to the command.
	attached bool
	// saved are the modes to go back to, and current those in force while attached.
	saved, current unix.Termios
	// pendingSince is when a typed line was first seen waiting.
	pendingSince time.Time
	// echo is what the real terminal has shown already and the command's is about to.
	echo []byte
	// typed is the last of what was relayed to the command.
	typed []byte
	// interrupted is set once the interrupt key has been relayed.
	interrupted bool
	closed      bool
}

// Find returns the terminal that the standard streams are on, or nil.
func Find(streams [3]*os.File) *Terminal {
	t := &Terminal{fd: -1}
	var device unix.Stat_t
	// Output first: standard input may be open for reading only.
	for _, i := range []int{1, 2, 0} {
		fd := int(streams[i].Fd())
		var st unix.Stat_t
		modes, err := unix.IoctlGetTermios(fd, getModes)
		if err != nil || unix.Fstat(fd, &st) != nil {
			continue
		}
		if t.fd < 0 {
			t.fd, t.Modes, device = fd, *modes, st
		}
		t.Streams[i] = st.Rdev == device.Rdev || isControlling(fd) && isControlling(t.fd)
	}
	if t.fd < 0 {
		return nil
	}
	if size, err := unix.IoctlGetWinsize(t.fd, unix.TIOCGWINSZ); err == nil {
		t.Size = *size
	}
	t.saved = t.Modes
	return t
}

// ForegroundGroup returns the process group that has a terminal, which must be this process's controlling one.
func ForegroundGroup(fd int) (int, error) {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return int(int32(group)), err // the kernel fills only 32 bits
}

func isControlling(fd int) bool {
	_, err := ForegroundGroup(fd)
	return err == nil
}

// Start relays between the user's terminal and the command's.
func (t *Terminal) Start(pty *PTY) (err error) {
	if isControlling(t.fd) {
		t.fd, err = unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	} else {
		t.fd, err = unix.FcntlInt(uintptr(t.fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return err
	}
	if t.wake, err = newPipe(); err != nil {
		unix.Close(t.fd)
		return err
	}
	t.master, t.probe = pty.Master, pty.Probe
	t.relays.Go(t.relayOutput)
	t.relays.Go(t.relayInput)
	return nil
}

// Close shows the last of the output and restores the terminal. Call it once the command has ended.
func (t *Terminal) Close() {
	unix.Close(t.wake[1])
	t.relays.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	unread := t.unread()
	t.detach()
	t.giveBack(unread)
	t.closed = true
	t.probe.Close()
	unix.Close(t.wake[0])
	unix.Close(t.fd)
}

// Interrupted reports whether the interrupt key went to the command as a
// byte, so that nothing else in the shell's job heard of it.
func (t *Terminal) Interrupted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.interrupted
}

// Resize gives the command's terminal the size that the user's has now.
func (t *Terminal) Resize() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resize()
}

func (t *Terminal) resize() {
	if size, err := unix.IoctlGetWinsize(t.fd, unix.TIOCGWINSZ); err == nil && !t.closed {
		_ = unix.IoctlSetWinsize(int(t.master.Fd()), unix.TIOCSWINSZ, size) // the command may have ended
	}
}

// Suspend gives the terminal back as it was found, for as long as f takes.
func (t *Terminal) Suspend(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flushOutput()
	t.detach()
	f()
	t.resize()
}

// Print runs f, which may write lines to the terminal, between the command's writes.
func (t *Terminal) Print(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.flushOutput()
		t.setOutputModes(&t.saved)
	}
	f()
}

// foreground reports whether sbx may read the terminal and change its modes.
func (t *Terminal) foreground() bool {
	group, err := ForegroundGroup(t.fd)
	return err != nil || group == unix.Getpgrp()
}

// setOutputModes follows the command's newline handling. It is not simply
// turned off, since other programs of a pipeline write to the terminal too.
func (t *Terminal) setOutputModes(like *unix.Termios) {
	if t.attached && t.current.Oflag != like.Oflag && t.foreground() {
		t.current.Oflag = like.Oflag
		_ = unix.IoctlSetTermios(t.fd, setModes, &t.current) // the terminal may have hung up
	}
}
