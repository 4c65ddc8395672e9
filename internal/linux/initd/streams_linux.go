package initd

import (
	"errors"
	"io"
	"os"
	"strconv"

	"sbx/internal/stdio"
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
	// relays are the pipes that stand in for files of output.
	relays []*stdio.Relay
}

// openStreams takes over the given descriptors, even if it fails. Those on the user's terminal, if there is one, are put on a new one.
func openStreams(given []int, user *terminal.Settings) (s *streams, err error) {
	s = &streams{fds: [3]int(given)}
	if user != nil {
		if s.terminal, err = terminal.OpenPTY(*user); err != nil {
			return s, err
		}
	}
	for i, fd := range given {
		if user != nil && user.Streams[i] {
			err = unix.Dup3(int(s.terminal.Side.Fd()), fd, unix.O_CLOEXEC)
		} else if fd, err = s.admit(fd, i == 0); err == nil {
			s.fds[i] = fd
		}
		if err != nil {
			return s, err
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
	if unix.Stat(path, &inside) == nil && isSameFile(inside, outside) {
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
		input := os.NewFile(uintptr(fd), "input")
		defer input.Close()
		_, _ = io.Copy(w, input) // the command need not read it all
	})
	return pipe[0], nil
}

// isSameFile also knows a file through an overlay, which has a device of its own and may use the top of the inode's number.
func isSameFile(inside, outside unix.Stat_t) bool {
	return inside.Dev == outside.Dev && inside.Ino == outside.Ino ||
		uint32(inside.Ino) == uint32(outside.Ino) && inside.Mode == outside.Mode && inside.Size == outside.Size && inside.Ctim == outside.Ctim
}

func copyOffset(to, from int) error {
	offset, err := unix.Seek(from, 0, io.SeekCurrent)
	if err == nil {
		_, err = unix.Seek(to, offset, io.SeekStart)
	}
	return err
}

// leadSession makes init the leader of a session, with the command's terminal for its own.
func (s *streams) leadSession() error {
	// With no bubblewrap before it, init leads one already.
	if _, err := unix.Setsid(); err != nil && !errors.Is(err, unix.EPERM) {
		return os.NewSyscallError("setsid", err)
	}
	return os.NewSyscallError("TIOCSCTTY", unix.IoctlSetInt(int(s.terminal.Side.Fd()), unix.TIOCSCTTY, 0))
}

// master returns the far side of the command's terminal, or -1.
func (s *streams) master() int {
	if s.terminal == nil {
		return -1
	}
	return int(s.terminal.Master.Fd())
}

// release drops init's copies, which would keep a pipe open after the command closed it.
func (s *streams) release() {
	closeAll(s.fds[:])
	if s.terminal != nil {
		s.terminal.Probe.Close()
	}
}

// close leaves standard input where the command stopped reading, for whoever reads it next, and passes on its last output.
func (s *streams) close() {
	if s.reopened != 0 {
		_ = copyOffset(s.input, s.reopened) // it worked the other way
		closeAll([]int{s.input, s.reopened})
	}
	for _, r := range s.relays {
		r.Flush()
	}
	if s.terminal != nil {
		s.terminal.Close()
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// relayFiles puts a pipe in place of each file that output goes to. It is for a kept sandbox with no gate,
// whose Landlock rules were fixed before those were known, and would refuse "> /dev/stdout".
func (s *streams) relayFiles() error {
	var stats [3]unix.Stat_t
	for i := 1; i < len(s.fds); i++ {
		fd, st := s.fds[i], &stats[i]
		if unix.Fstat(fd, st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		} else if st.Dev == stats[i-1].Dev && st.Ino == stats[i-1].Ino { // one pipe keeps the order
			return unix.Dup3(s.fds[i-1], fd, unix.O_CLOEXEC)
		}
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return err
		}
		_ = unix.SetNonblock(pipe[0], true) // cannot fail on an open descriptor
		file := os.NewFile(uintptr(fd), "output")
		s.fds[i], s.relays = pipe[1], append(s.relays, stdio.StartRelay(file, os.NewFile(uintptr(pipe[0]), "pipe"), file))
	}
	return nil
}
