package seatbelt

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/terminal"
)

// A Terminal is the command's own, made like the user's.
type Terminal struct {
	// Master is the side to relay, and Probe a non-blocking descriptor of the other.
	Master, Probe *os.File
	// Device is the path of the command's side.
	Device string

	side    *os.File
	streams [3]bool
}

// OpenTerminal returns a terminal with the modes and size of the user's.
func OpenTerminal(user *terminal.Terminal) (*Terminal, error) {
	t := &Terminal{streams: user.Streams}
	if err := t.open(user); err != nil {
		t.Close()
		return nil, fmt.Errorf("opening a terminal: %w", err)
	}
	return t, nil
}

func (t *Terminal) open(user *terminal.Terminal) (err error) {
	// Not os.OpenFile: the relay sets and relies on the descriptors' blocking modes.
	open := func(path string, flags int) (*os.File, error) {
		fd, err := unix.Open(path, flags|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(fd), path), nil
	}
	if t.Master, err = open("/dev/ptmx", unix.O_RDWR); err != nil {
		return err
	}
	if t.Device, err = unlockTerminal(int(t.Master.Fd())); err != nil {
		return err
	}
	if t.side, err = open(t.Device, unix.O_RDWR); err != nil {
		return err
	}
	if t.Probe, err = open(t.Device, unix.O_RDONLY|unix.O_NONBLOCK); err != nil {
		return err
	}
	side := int(t.side.Fd())
	return errors.Join(unix.IoctlSetTermios(side, setModes, &user.Modes), unix.IoctlSetWinsize(side, unix.TIOCSWINSZ, &user.Size))
}

// replace puts the command's side in place of the streams that are on the user's terminal.
func (t *Terminal) replace(streams [3]*os.File) (_ [3]*os.File, side *os.File) {
	if t == nil {
		return streams, nil
	}
	for i, onTerminal := range t.streams {
		if onTerminal {
			streams[i] = t.side
		}
	}
	return streams, t.side
}

// Close closes both sides. t may be nil.
func (t *Terminal) Close() {
	if t != nil {
		for _, f := range []*os.File{t.Master, t.Probe, t.side} {
			f.Close()
		}
	}
}
