package resident

import (
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/nofollow"
	"sbx/internal/proc"
)

// The descriptors that a resident process inherits. Any further ones of its own begin at OwnFD.
const (
	ListenerFD = 3 + iota
	lockFD
	OwnFD
)

// A Listener is a resident process's end of its [Address].
type Listener struct {
	// Dir is the directory that has the socket. It stays so if that is mounted over.
	Dir  int
	name string
	own  nofollow.FileID
}

// Inherit takes over the socket at that path. It keeps so many descriptors from OwnFD on, and closes
// whatever else the run's own parent left open, such as a pipe whose end that waits for.
func Inherit(socket string, own int) (*Listener, error) {
	if err := proc.CloseInherited(OwnFD + own); err != nil {
		return nil, err
	}
	dir, err := unix.Open(filepath.Dir(socket), unix.O_PATH|unix.O_CLOEXEC, 0)
	name := filepath.Base(socket)
	return &Listener{dir, name, nofollow.IDAt(dir, name)}, err
}

// Accept waits so long for a client. It returns nil if none has come, or one that is another user's or that admits refuses.
// admits gets 0 for a process in a PID namespace that is not beneath this one.
func (l *Listener) Accept(wait time.Duration, admits func(pid int) bool) *backend.Channel {
	if n, _ := unix.Poll([]unix.PollFd{{Fd: ListenerFD, Events: unix.POLLIN}}, max(0, int(wait.Milliseconds()))); n <= 0 {
		return nil
	}
	fd, _, err := unix.Accept4(ListenerFD, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if err != nil {
		return nil
	}
	if pid, isOwn := peerOf(fd); !isOwn || !admits(pid) {
		unix.Close(fd)
		return nil
	}
	channel, _ := backend.InheritChannel(fd) // the client sees it closed
	return channel
}

// IsReachable is false once the socket has been deleted. No client can come then, and the next run starts another process.
func (l *Listener) IsReachable() bool {
	return l.own != nofollow.FileID{} && nofollow.IDAt(l.Dir, l.name) == l.own
}

// Close makes room for another process.
func (l *Listener) Close() {
	if l.IsReachable() {
		vacate(l.Dir, l.name)
	}
	unix.Close(ListenerFD)
	unix.Close(lockFD)
}
