package initd

import (
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/netns"
	"sbx/internal/netstat"
	"sbx/internal/proc"
	"sbx/internal/runner"
)

// answer serves a query on its own channel.
func (s *sandbox) answer(q backend.Query, channelFD int) {
	to, err := backend.InheritChannel(channelFD)
	if err != nil {
		return
	}
	defer to.Close()
	var a backend.Answer
	var fds []int
	switch {
	case q.Dial != 0:
		if fd, ok := s.network.Dial(q.Dial); ok {
			fds = append(fds, fd)
		}
	case q.Listen.IsValid():
		var fd int
		if fd, err = s.network.ListenAt(q.Listen); err == nil {
			fds = append(fds, fd)
		}
	case q.Owner != 0:
		a.Owner = s.ownerOf(netstat.SocketsAt(q.Owner, q.Datagram))
	case q.Update:
		var update Update
		if update, _, err = backend.Receive[Update](to); err == nil {
			s.sweeper.mu.Lock()
			err = s.update(update)
			s.sweeper.mu.Unlock()
		}
	default:
		a.Survey = s.survey(q.Processes)
	}
	if err != nil {
		a.Error = err.Error()
	}
	_ = backend.Send(to, a, fds...) // the launcher may have lost interest
	closeAll(fds)
}

func (s *sandbox) survey(processes bool) (found backend.Survey) {
	found.Busy = s.runner.Busy()
	if found.Relinks, found.Unmoved = s.relinks(); !found.Busy {
		return found
	}
	if processes {
		found.Processes = runner.List()
	}
	found.Ports = s.network.Ports()
	return found
}

// relinks returns [backend.Survey.Relinks] and [backend.Survey.Unmoved].
func (s *sandbox) relinks() (count uint64, unmoved bool) {
	if !s.Mode.Gated() {
		return 0, false
	}
	return s.gate.Relinks(), !s.gate.MovedDir()
}

// A network is the sandbox's, as the launcher's questions need it.
type network interface {
	// Dial connects to a server of the commands', and Ports returns those of all, in order.
	Dial(port uint16) (fd int, ok bool)
	Ports() []uint16
	// ListenAt returns a socket by which the launcher gets the connections to an address.
	ListenAt(netip.AddrPort) (fd int, err error)
	// RefusedPorts returns, in order, those that have refused a connection since it was last called.
	RefusedPorts() []uint16
}

// ownSockets is the network of a sandbox with a namespace for it. It has the inodes of the listeners that init has opened for the launcher.
type ownSockets struct {
	mu     sync.Mutex
	inodes []uint64
}

func (*ownSockets) Dial(port uint16) (int, bool) { return netns.Dial(port) }
func (*ownSockets) RefusedPorts() []uint16       { return netns.RefusedPorts() }

func (o *ownSockets) ListenAt(addr netip.AddrPort) (int, error) {
	fd, err := netns.ListenAt(addr)
	if err == nil {
		o.add(fd)
	}
	return fd, err
}

func (o *ownSockets) add(fd int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if st := (unix.Stat_t{}); unix.Fstat(fd, &st) == nil {
		o.inodes = append(o.inodes, st.Ino)
	}
}

// Ports returns the ports of all other listeners, and forgets those of its own that have been closed.
func (o *ownSockets) Ports() (ports []uint16) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var open []uint64
	for _, l := range netstat.Listeners() {
		if slices.Contains(o.inodes, l.Inode) {
			open = append(open, l.Inode)
		} else {
			ports = append(ports, l.Port)
		}
	}
	if len(open) > 0 { // the proxy's is always there, unless the kernel did not answer
		o.inodes = open
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// ownerOf returns the running command that has one of the sockets open.
func (s *sandbox) ownerOf(sockets []netstat.Socket) backend.ID {
	for _, p := range proc.Descendants() {
		fds, _ := os.ReadDir(p.Path("fd")) // it may have ended
		for _, fd := range fds {
			target, _ := os.Readlink(p.Path("fd/" + fd.Name()))
			if slices.ContainsFunc(sockets, func(s netstat.Socket) bool { return target == "socket:["+strconv.FormatUint(s.Inode, 10)+"]" }) {
				return s.runner.Owner(p.PID)
			}
		}
	}
	return backend.Nobody
}
