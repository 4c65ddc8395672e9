package keep

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/proc"
	"sbx/profile"
)

// A socket is the path of a keeper's. It lies in sbx's state directory, which no sandbox can see.
type socket string

// MaxName is the longest name of a kept sandbox.
const MaxName = 64

func socketFor(places profile.Places, name string) (socket, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || len(name) > MaxName || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return "", &profile.Error{
			Err: fmt.Errorf("%.80q cannot name a kept sandbox", name), Hint: fmt.Sprintf(`use up to %d letters, digits, ".", "_" and "-", with no "-" first`, MaxName),
		}
	}
	// Containers and machines can share a home directory, and each needs keepers of its own.
	host, _ := os.Hostname() // "" tells none apart
	sum := sha256.Sum256([]byte(strings.Join([]string{places.Workspace, name, host, proc.View(os.Getpid())}, "\x00")))
	return socket(filepath.Join(places.Keepers(), hex.EncodeToString(sum[:8]))), nil
}

func (s socket) dial() (conn *net.UnixConn, err error) {
	err = withAddress(string(s), func(addr *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, addr)
		return err
	})
	if err == nil {
		// The directory may be another user's, who would be given the environment and the streams.
		if uid, _, peerErr := peerOf(conn); peerErr != nil || uid != os.Geteuid() {
			conn.Close()
			return nil, fmt.Errorf("%s is another user's", s)
		}
	}
	return conn, err
}

// isVacant reports whether an error of dial's means that there is no keeper.
func isVacant(err error) bool { return fspath.IsAbsent(err) || errors.Is(err, unix.ECONNREFUSED) }

// claim returns a connection to the keeper. If there was none it also returns a
// listener, which a new one must serve, and whether the last one had been killed.
func (s socket) claim() (conn *net.UnixConn, listener *os.File, killed bool, err error) {
	dir := filepath.Dir(string(s))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, false, err
	}
	unlock, err := s.lock()
	if err != nil {
		return nil, nil, false, err
	}
	defer unlock()
	if conn, err = s.dial(); !isVacant(err) {
		return conn, nil, false, err
	}
	s.forgetShortcuts()
	killed = os.Remove(string(s)) == nil
	// Others can connect from now on, and wait in its queue for the keeper.
	err = withAddress(string(s), func(addr *net.UnixAddr) error {
		l, err := net.ListenUnix("unix", addr)
		if err == nil {
			l.SetUnlinkOnClose(false)
			defer l.Close()
			listener, err = l.File()
		}
		return err
	})
	if err == nil {
		if conn, err = s.dial(); err != nil {
			listener.Close()
		}
	}
	return conn, listener, killed, err
}

// lock is held to make or remove a socket.
func (s socket) lock() (unlock func(), err error) {
	dir, err := os.OpenFile(filepath.Dir(string(s)), os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	info, err := dir.Stat()
	if err == nil {
		err = fspath.MakePrivate(dir.Name(), info)
	}
	for err == nil {
		if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX); err == nil {
			return func() {
				_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) // closing alone would leave it to a fork that has a copy
				dir.Close()
			}, nil
		} else if errors.Is(err, unix.EINTR) {
			err = nil
		}
	}
	dir.Close()
	return nil, err
}

// isOwn reports whether the other end is this user's, and sees the files that this process does. So it is in no sandbox.
func isOwn(conn *net.UnixConn) bool {
	uid, pid, err := peerOf(conn)
	return err == nil && uid == os.Geteuid() && pid > 0 && proc.View(pid) == ownView()
}

var ownView = sync.OnceValue(func() string { return proc.View(os.Getpid()) })

func peerOf(conn *net.UnixConn) (uid, pid int, err error) {
	raw, err := conn.SyscallConn()
	if err == nil {
		if controlErr := raw.Control(func(fd uintptr) { uid, pid, err = peerCredentials(int(fd)) }); controlErr != nil {
			err = controlErr
		}
	}
	return uid, pid, err
}

// emptyVerdict lets a command run. It is the usual one, and spares a client the reflection that JSON takes.
const emptyVerdict = "{}"

func sendJSON[T greeting | verdict](c *backend.Channel, message T) error {
	data, _ := json.Marshal(message) // its types cannot fail
	return backend.Send(c, string(data))
}

func receiveJSON[T greeting | verdict](c *backend.Channel) (message T, err error) {
	text, _, err := backend.Receive[string](c)
	if err == nil && text != emptyVerdict {
		err = json.Unmarshal([]byte(text), &message)
	}
	return message, err
}
