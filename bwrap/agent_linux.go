package bwrap

import (
	"os"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/fspath"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/remote"
)

const agentPath = remote.AgentPath

// listenForAgent makes a socket in sbx's state directory, which no sandbox can see, to be mounted in one as a device is.
func listenForAgent(spec backend.Spec, undo *cleanup.Stack) (node mount.Node, err error) {
	dir, err := os.MkdirTemp(fspath.RealPath(spec.Policy.Places.State), "agent-")
	if err != nil {
		return node, err
	}
	node = mount.Node{Path: agentPath, Kind: fspath.File, Target: dir + "/socket"}
	undo.Do(func() { unlinkAgent(node) })
	return node, remote.ServeAgent(spec, node.Target, undo)
}

// unlinkAgent leaves the mount as the only way to the socket, and nothing for a killed sbx to leave behind.
func unlinkAgent(devices ...mount.Node) {
	for _, node := range devices {
		if node.Path == agentPath {
			os.RemoveAll(fspath.Parent(node.Target))
		}
	}
}
