package initd

import (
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
		if fd, ok := netns.Dial(q.Dial); ok {
			fds = append(fds, fd)
		}
	case q.Listen.IsValid():
		var fd int
		if fd, err = netns.ListenAt(q.Listen); err == nil {
			s.sockets.add(fd)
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
	if found.Busy = s.runner.Busy(); !found.Busy {
		return found
	}
	if processes {
		found.Processes = runner.List()
	}
	found.Ports = s.sockets.otherPorts()
	return found
}

// ownSockets are the inodes of the listeners that init has opened for the launcher.
type ownSockets struct {
	mu     sync.Mutex
	inodes []uint64
}

func (o *ownSockets) add(fd int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if st := (unix.Stat_t{}); unix.Fstat(fd, &st) == nil {
		o.inodes = append(o.inodes, st.Ino)
	}
}

// otherPorts returns the ports of all other listeners, and forgets those of its own that have been closed.
func (o *ownSockets) otherPorts() (ports []uint16) {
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
