package mount

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/fspath"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// CheckDevices returns the Plan.Devices for paths: devices, or directories of them, in /dev.
func CheckDevices(paths []string) ([]Node, error) {
	var nodes []Node
	for _, path := range paths {
		node := Node{Path: filepath.Clean(path), Kind: fspath.File, Target: fspath.RealPath(path)}
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("cannot pass in a device: %w", err)
		}
		for _, p := range []string{node.Path, node.Target} {
			// The sandbox has terminals and shared memory of its own.
			if p == "/dev" || !fspath.Within(p, "/dev") || fspath.Within(p, "/dev/shm") || fspath.Within(p, "/dev/pts") ||
				!info.IsDir() && info.Mode()&fs.ModeDevice == 0 {
				return nil, fmt.Errorf("cannot pass in %s: want a device, or a directory of devices, in /dev", path)
			}
		}
		if info.IsDir() {
			node.Kind = fspath.Dir
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// makeDev builds what bubblewrap's --dev would, and OwnDir in it.
func (m *Mounter) makeDev(extra []Node) error {
	var nodes []Node
	for _, name := range rules.Devices {
		nodes = append(nodes, Node{Path: "/dev/" + name})
	}
	nodes = append(nodes, extra...)
	devices := make([]int, len(nodes))
	for i, node := range nodes {
		var err error
		if devices[i], err = m.clone(cmp.Or(node.Target, node.Path)); err != nil {
			return err
		}
	}
	m.forget()
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	var errs []error
	try := func(err error) { errs = append(errs, err) }
	// Read-only keeps even root from changing a node's mode; the device still takes writes.
	usable := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Attr_clr: unix.MOUNT_ATTR_NODEV}
	for i, node := range nodes {
		try(makeMountPoint(node))
		try(m.put(devices[i], usable, node.Path))
	}
	for _, link := range [][2]string{
		{"fd", "/proc/self/fd"}, {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
	} {
		try(unix.Symlink(link[1], "/dev/"+link[0]))
	}
	try(unix.Mkdir("/dev/pts", 0o755))
	try(unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620"))
	try(unix.Mkdir("/dev/shm", 0o755))
	try(unix.Chmod("/dev/shm", 0o1777))
	try(unix.Mount("/dev/shm", "/dev/shm", "", unix.MS_BIND, "")) // so that it stays writable

	try(unix.Mkdir(OwnDir, 0o311))
	try(unix.Mkdir(OwnDir+"/denied", 0))
	try(unix.Mkdir(OwnDir+"/vacant", 0o555))
	try(unix.Mknod(OwnDir+"/file", unix.S_IFREG, 0))
	var err error
	m.own, err = unix.Open(OwnDir, unix.O_PATH|unix.O_CLOEXEC, 0)
	return errors.Join(append(errs, err)...)
}

// makeMountPoint makes a place for node, unless an earlier device has brought one.
func makeMountPoint(node Node) error {
	if node.Kind == fspath.Dir {
		return os.MkdirAll(node.Path, 0o755)
	}
	if dir := fspath.Parent(node.Path); dir != "/dev" {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := unix.Mknod(node.Path, unix.S_IFREG, 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// sealProc leaves only the processes' own directories writable, which debuggers need.
func (m *Mounter) sealProc() error {
	entries, err := os.ReadDir("/proc")
	for _, e := range entries {
		if name := e.Name(); e.Type() != fs.ModeSymlink && (name[0] < '0' || name[0] > '9') {
			err = errors.Join(err, m.bind("/proc/"+name, readOnly))
		}
	}
	return err
}
