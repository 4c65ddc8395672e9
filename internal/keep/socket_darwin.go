package keep

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

func selfPath() string {
	path, _ := os.Executable() // "" fails where it is used
	return path
}

func peerCredentials(fd int) (uid, pid int, err error) {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	pid, _ = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID) // 0 for a listener that has not accepted yet
	return int(peer.Uid), pid, nil
}

func withAddress(path string, use func(*net.UnixAddr) error) error {
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		return &profile.Error{Err: fmt.Errorf("%s is too long a path for a socket", path), Hint: "point $XDG_STATE_HOME at a shorter one"}
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}
