package keep

import (
	"fmt"
	"net"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// selfPath leads to the running program even if its file has been replaced.
func selfPath() string { return "/proc/self/exe" }

func peerCredentials(fd int) (uid, pid int, err error) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	return int(peer.Uid), int(peer.Pid), nil
}

// withAddress goes by way of a descriptor, since an address holds only 107 bytes of a path.
func withAddress(path string, use func(*net.UnixAddr) error) error {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Dir(path), err)
	}
	defer unix.Close(dir)
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))})
}
