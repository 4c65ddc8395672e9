package initd

import (
	"errors"
	"io"
	"os"
	"strconv"

	"sbx/internal/terminal"

	"golang.org/x/sys/unix"
)

// streams are the command's standard input, output and error.
type streams struct {
	fds [3]int
	// terminal is nil if the command has none.
	terminal *terminal.PTY
	// input and reopened are a file given as standard input, and the same file as the sandbox sees it.
	input, reopened int
	// feeds copy hidden files into pipes. They wait for the command, so that a failed start consumes nothing.
	feeds []func()
}

// openStreams takes over the given descriptors. Those on the user's terminal, if there is one, are put on a new one.
func openStreams(given []int, user *terminal.Settings) (s *streams, err error) {
	s = &streams{}
	if user != nil {
		if s.terminal, err = openTerminal(*user); err != nil {
			return nil, err
		}
	}
	for i, fd := range given {
		if user != nil && user.Streams[i] {
			unix.Close(fd)
			s.fds[i], err = unix.FcntlInt(s.terminal.Side.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		} else {
			s.fds[i], err = s.admit(fd, i == 0)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// admit returns the descriptor that the command gets for fd. One that was
// opened outside belongs to a writable mount, so through it a file given only
// for reading could be changed. It is opened again inside.
func (s *streams) admit(fd int, isInput bool) (int, error) {
	var outside, inside unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err := errors.Join(err, unix.Fstat(fd, &outside)); err != nil {
		return 0, err
	}
	kind := outside.Mode & unix.S_IFMT
	if kind == unix.S_IFDIR || flags&unix.O_PATH != 0 {
		return 0, errors.New("a standard stream is a directory, which would lead out of the sandbox")
	}
	isReadOnlyFile := kind == unix.S_IFREG && flags&unix.O_ACCMODE == unix.O_RDONLY && outside.Nlink > 0
	if !isReadOnlyFile && kind != unix.S_IFCHR {
		return fd, nil
	}
	path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)) // "" fails below
	if unix.Stat(path, &inside) == nil && inside.Dev == outside.Dev && inside.Ino == outside.Ino {
		if again, err := unix.Open(path, flags&unix.O_ACCMODE|unix.O_CLOEXEC|unix.O_NOCTTY, 0); err == nil {
			if !isReadOnlyFile || !isInput {
				return again, unix.Close(fd)
			}
			s.input = fd
			if s.reopened, err = unix.FcntlInt(uintptr(again), unix.F_DUPFD_CLOEXEC, 0); err != nil {
				return 0, err
			}
			return again, copyOffset(again, fd)
		}
	}
	if !isReadOnlyFile {
		return fd, nil
	}
	// The sandbox cannot see the file, so it gets the contents alone.
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	s.feeds = append(s.feeds, func() {
		w := os.NewFile(uintptr(pipe[1]), "pipe")
		defer w.Close()
		_, _ = io.Copy(w, os.NewFile(uintptr(fd), "input")) // the command need not read it all
	})
	return pipe[0], nil
}

func copyOffset(to, from int) error {
	offset, err := unix.Seek(from, 0, io.SeekCurrent)
	if err == nil {
		_, err = unix.Seek(to, offset, io.SeekStart)
	}
	return err
}

// openTerminal makes init the leader of a session, with a terminal like the user's.
func openTerminal(user terminal.Settings) (*terminal.PTY, error) {
	if _, err := unix.Setsid(); err != nil {
		return nil, os.NewSyscallError("setsid", err)
	}
	pty, err := terminal.OpenPTY(user)
	if err != nil {
		return nil, err
	}
	return pty, os.NewSyscallError("TIOCSCTTY", unix.IoctlSetInt(int(pty.Side.Fd()), unix.TIOCSCTTY, 0))
}

func (s *streams) files() []uintptr {
	return []uintptr{uintptr(s.fds[0]), uintptr(s.fds[1]), uintptr(s.fds[2])}
}

// started drops init's copies, which would keep a pipe open after the command closed it.
func (s *streams) started() {
	for _, feed := range s.feeds {
		go feed()
	}
	for _, fd := range s.fds {
		unix.Close(fd)
	}
}

// finish leaves standard input where the command stopped reading, for whoever reads it next.
func (s *streams) finish() {
	if s.reopened != 0 {
		_ = copyOffset(s.input, s.reopened) // it worked the other way
	}
}

// foreground returns the process group that keyboard signals are for.
func (s *streams) foreground(command int) int {
	if s.terminal != nil {
		if group, err := terminal.ForegroundGroup(int(s.terminal.Side.Fd())); err == nil && group > 1 {
			return group
		}
	}
	return command
}
