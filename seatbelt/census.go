package seatbelt

import (
	"maps"
	"slices"
	"sync"
	"time"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/runner"
)

// A census is the supervisor's knowledge of what runs in the sandbox. It comes from the kernel, not from inside.
type census struct {
	family *proc.Family
	forker int
	// joined wakes the watch.
	joined chan struct{}

	mu sync.Mutex
	// sessions are those of the commands, by their leader's PID.
	sessions map[int]*session
}

type session struct {
	leader *backend.Channel
	id     backend.ID
	// ended is set once the command has, and only what it has left is running.
	ended bool
}

// How often the family is looked at, to see a daemon before its parent has gone. pg_ctl, for one, stays for 100 ms.
const (
	watchCommands   = 75 * time.Millisecond
	watchBackground = time.Second
)

func startCensus(forker int) *census {
	c := &census{family: proc.NewFamily(forker), forker: forker, joined: make(chan struct{}, 1), sessions: map[int]*session{}}
	go c.watch()
	return c
}

func (c *census) watch() {
	for range c.joined {
		for busy := true; busy; busy = len(c.running()) > 0 || len(c.commands()) > 0 {
			if len(c.commands()) > 0 {
				time.Sleep(watchCommands)
				continue
			}
			select {
			case <-c.joined:
			case <-time.After(watchBackground):
			}
		}
	}
}

// join counts a leader before it starts its command, so that nothing can be orphaned in a session
// that is not known yet. It reports whether the forker has told the truth about the leader.
func (c *census) join(l runner.Leader, id backend.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.family.Look()[l.PID]; p.Parent != c.forker || p.Session != l.PID || c.sessions[l.PID] != nil {
		return false
	}
	c.sessions[l.PID] = &session{leader: l.Channel, id: id}
	select {
	case c.joined <- struct{}{}:
	default:
	}
	return true
}

// leave says that a leader's command has ended.
func (c *census) leave(leader int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions[leader].ended = true
}

// commands returns those that are running, by their leader.
func (c *census) commands() map[int]backend.ID {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := map[int]backend.ID{}
	for leader, s := range c.sessions {
		if !s.ended {
			ids[leader] = s.id
		}
	}
	return ids
}

// running returns all processes but sbx's own. It lets go of the leaders that have nothing left to lead.
func (c *census) running() proc.Table {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, inUse := c.family.Look(), map[int]bool{}
	maps.DeleteFunc(all, func(pid int, p proc.Process) bool {
		return pid == c.forker || p.Parent == c.forker || c.sessions[pid] != nil
	})
	for _, p := range all {
		inUse[p.Session] = true
	}
	for leader, s := range c.sessions {
		if s.ended && !inUse[leader] {
			s.leader.Close()
			delete(c.sessions, leader)
		}
	}
	return all
}

func (c *census) survey(processes, ports bool) (found backend.Survey) {
	all := c.running()
	if found.Busy = len(all) > 0; processes {
		found.Processes = runner.ListOf(all)
	}
	if ports {
		for _, s := range socketsOf(all) {
			if s.listens {
				found.Ports = append(found.Ports, s.port)
			}
		}
		slices.Sort(found.Ports)
		found.Ports = slices.Compact(found.Ports)
	}
	return found
}

// owner returns the running command that has a TCP socket with that port of its own.
func (c *census) owner(port uint16) backend.ID {
	all := c.running()
	for leader, id := range c.commands() {
		own := all.Beneath(func(p proc.Process) bool { return p.Session == leader })
		if len(own) == len(all) || slices.ContainsFunc(socketsOf(own), func(s tcpSocket) bool { return s.port == port }) {
			return id
		}
	}
	return backend.Nobody
}
