// Package resident is for processes that outlast a run, and serve later runs on a socket in the state directory, which no sandbox can see.
//
// The run that finds nobody at an [Address] binds the socket and starts the process, which takes it over as a [Listener].
// Others can connect from that moment on. A lock beside the socket goes with the process, however that ends, so there is only ever one.
package resident

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/nofollow"
)

// An Address is where one resident process listens, or would.
type Address struct {
	dir  *os.File
	name string
}

const lockSuffix = ".lock"

// Open returns the Address in dir, which must exist, of the process that serves key.
func Open(dir, key string) (Address, error) {
	in, err := os.Open(dir)
	sum := sha256.Sum256([]byte(key))
	return Address{in, hex.EncodeToString(sum[:8])}, err
}

// Close leaves the process and any connection to it as they are.
func (a Address) Close() { a.dir.Close() }

// short goes by descriptor, since a socket's path is limited to 107 bytes.
func (a Address) short() string { return fmt.Sprintf("/proc/self/fd/%d/%s", a.dir.Fd(), a.name) }

// Dial connects to the process. It never waits, and so succeeds with one that has been stopped.
func (a Address) Dial() (*backend.Channel, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Connect(fd, &unix.SockaddrUnix{Name: a.short()}); err == nil {
		if _, isOwn := peerOf(fd); !isOwn {
			err = errors.New("its socket is another user's")
		}
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return backend.InheritChannel(fd)
}

// Start calls start unless there is a process already. That must pass on the socket's path, and the files from [ListenerFD] on.
func (a Address) Start(start func(socket string, files ...*os.File) error) (started bool, err error) {
	lock, err := os.OpenFile(a.short()+lockSuffix, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || nofollow.IDAt(int(lock.Fd()), "") != nofollow.IDAt(unix.AT_FDCWD, lock.Name()) {
		return false, nil
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	listener := os.NewFile(uintptr(fd), "listener")
	defer listener.Close()
	_ = unix.Unlink(a.short()) // that of a process which was killed
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: a.short()}), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		return false, err
	}
	return true, start(filepath.Join(a.dir.Name(), a.name), listener, lock)
}

// Vacate makes room for another process. The present one, if it ever goes on, finds that it cannot be reached.
func (a Address) Vacate() { vacate(int(a.dir.Fd()), a.name) }

func vacate(dir int, name string) {
	_ = errors.Join(unix.Unlinkat(dir, name, 0), unix.Unlinkat(dir, name+lockSuffix, 0)) // the next start does without
}

// peerOf returns the process at a socket's other end, and whether it is this user's. It is 0 if it is in a PID namespace that is not beneath this one.
func peerOf(socket int) (pid int, isOwn bool) {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, false
	}
	return int(peer.Pid), int(peer.Uid) == os.Geteuid()
}
