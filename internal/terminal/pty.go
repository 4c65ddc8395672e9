package terminal

import (
	"errors"
	"fmt"
	"io"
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

// ReceivePTY returns the terminal whose Master and Probe another process has sent, or nil if it has sent none.
func ReceivePTY(fds []int) *PTY {
	if len(fds) != 2 {
		return nil
	}
	return &PTY{Master: os.NewFile(uintptr(fds[0]), "terminal"), Probe: os.NewFile(uintptr(fds[1]), "terminal")}
}

// Abandon closes p once the last process has let go of it, and drops their output until then. Closing it now would hang up on them.
func (p *PTY) Abandon() {
	p.Probe.Close()
	// A copy that does not block, which Go then serves without a thread.
	fd, err := unix.FcntlInt(p.Master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if p.Close(); err != nil || unix.SetNonblock(fd, true) != nil {
		return
	}
	go func() {
		master := os.NewFile(uintptr(fd), "terminal")
		defer master.Close()
		_, _ = io.Copy(io.Discard, master) // it ends with an error
	}()
}
