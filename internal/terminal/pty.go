package terminal

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Settings describe the user's terminal as it was found, for a command's to copy.
type Settings struct {
	Modes unix.Termios
	Size  unix.Winsize
	// Streams says which of the standard streams are on it.
	Streams [3]bool
}

// A PTY is a command's own terminal.
type PTY struct {
	// Master is the side to relay, and Probe a non-blocking descriptor of the other.
	Master, Probe *os.File
	// Side is the command's, and Device its path. Only whoever opened the PTY has them.
	Side   *os.File
	Device string
}

// OpenPTY returns a terminal with the modes and size of the user's. It is nobody's controlling terminal yet.
func OpenPTY(like Settings) (*PTY, error) {
	p := &PTY{}
	if err := p.open(like); err != nil {
		p.Close()
		return nil, fmt.Errorf("opening a terminal: %w", err)
	}
	return p, nil
}

func (p *PTY) open(like Settings) (err error) {
	// Not os.OpenFile: the relay sets and relies on the descriptors' blocking modes.
	open := func(path string, flags int) (*os.File, error) {
		fd, err := unix.Open(path, flags|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(fd), path), nil
	}
	if p.Master, err = open("/dev/ptmx", unix.O_RDWR); err != nil {
		return err
	}
	if p.Device, err = unlock(int(p.Master.Fd())); err != nil {
		return err
	}
	if p.Side, err = open(p.Device, unix.O_RDWR); err != nil {
		return err
	}
	if p.Probe, err = open(p.Device, unix.O_RDONLY|unix.O_NONBLOCK); err != nil {
		return err
	}
	side := int(p.Side.Fd())
	return errors.Join(unix.IoctlSetTermios(side, setModes, &like.Modes), unix.IoctlSetWinsize(side, unix.TIOCSWINSZ, &like.Size))
}

// Close closes whichever descriptors p has.
func (p *PTY) Close() error { return errors.Join(p.Master.Close(), p.Probe.Close(), p.Side.Close()) }
