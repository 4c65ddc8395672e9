package bwrap

import (
	"fmt"
	"net"
	"os"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/fspath"
	"sbx/internal/linux/mount"
)

// agentPath is [backend.Layout.Agent].
const agentPath = "/dev/.sbx-agent"

// listenForAgent makes a socket in sbx's state directory, which no sandbox can see, to be mounted in one as a device is.
func listenForAgent(spec backend.Spec, undo *cleanup.Stack) (node mount.Node, err error) {
	dir, err := os.MkdirTemp(fspath.RealPath(spec.Policy.Places.State), "agent-")
	if err != nil {
		return node, err
	}
	node = mount.Node{Path: agentPath, Kind: fspath.File, Target: dir + "/socket"}
	undo.Do(func() { unlinkAgent(node) })
	held, err := os.Open(dir)
	if err != nil {
		return node, err
	}
	defer held.Close()
	// By way of the descriptor, since the directory's path may be too long for a socket.
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/socket", held.Fd())})
	if err != nil {
		return node, err
	}
	l.SetUnlinkOnClose(false) // the descriptor's number will mean something else by then
	undo.Close(l)
	spec.ServeAgent(l)
	return node, nil
}

// unlinkAgent leaves the mount as the only way to the socket, and nothing for a killed sbx to leave behind.
func unlinkAgent(devices ...mount.Node) {
	for _, node := range devices {
		if node.Path == agentPath {
			os.RemoveAll(fspath.Parent(node.Target))
		}
	}
}
