package launch

import (
	"maps"
	"net"
	"slices"
	"time"

	"sbx/internal/backend"
	"sbx/profile"
)

// PortPoll is how often a sandbox is asked which ports it listens on. Nothing announces a new one.
const PortPoll = 100 * time.Millisecond

// ports are the ways into and out of a sandbox that come and go with its servers.
type ports struct {
	// published listen on the host. One that was taken has its error in refused.
	published map[uint16]net.Listener
	refused   map[uint16]error
	// bridged listen inside, for the servers of other sandboxes.
	bridged map[uint16]bridge
}

type bridge struct {
	to        *Sandbox
	listeners []net.Listener
}

// Publish offers on the host those of the listening ports that the settings name or that are wanted, and withdraws
// the rest. It returns those that are offered, and why others could not be. Each such failure is told of once.
func (s *Sandbox) Publish(listening, wanted []uint16) (offered []uint16, refused map[uint16]error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.features.OwnLoopback || s.Layout().SharesPorts {
		return listening, nil
	}
	offer := slices.DeleteFunc(slices.Clone(listening), func(port uint16) bool {
		return !slices.Contains(wanted, port) && !slices.Contains(s.network.rules.Publish, port) || slices.Contains(s.network.Publish, port)
	})
	was := s.ports
	s.ports.published, s.ports.refused = map[uint16]net.Listener{}, map[uint16]error{}
	for port, l := range was.published {
		if slices.Contains(offer, port) {
			s.ports.published[port] = l
		} else {
			l.Close()
		}
	}
	for _, port := range offer {
		if s.ports.published[port] != nil {
			continue
		}
		l, err := s.network.takePort(port, s.features)
		if err == nil {
			s.ports.published[port] = l
			s.network.gateway.Publish(l, s.Dial)
		} else if s.ports.refused[port] = err; was.refused[port] == nil {
			s.router.Notify(profile.Notice{Text: err.Error(), Hint: "sbx publishes it once the host's port is free"})
		}
	}
	return slices.Sorted(maps.Keys(s.ports.published)), s.ports.refused
}

// Publishes reports whether the settings name a port to publish.
func (s *Sandbox) Publishes() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.network.rules.Publish) > 0
}

// followPorts publishes what the settings name, for a sandbox that is not kept.
func (s *Sandbox) followPorts() (stop func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-done:
				return
			case <-time.After(PortPoll):
				if found := s.Survey(false); found.Busy { // at the end the listeners stay, for the last replies
					s.Publish(found.Ports, nil)
				}
			}
		}
	}()
	return func() { close(done); <-stopped }
}

// Bridge leads each of these ports of the sandbox's loopback to the same port of another sandbox, and no others.
func (s *Sandbox) Bridge(servers map[uint16]*Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.features.OwnLoopback {
		return
	}
	for port, b := range s.ports.bridged {
		if servers[port] != b.to {
			for _, l := range b.listeners {
				l.Close()
			}
			delete(s.ports.bridged, port)
		}
	}
	for port, to := range servers {
		if _, ok := s.ports.bridged[port]; ok {
			continue
		}
		b, g := bridge{to: to}, s.network.gateway
		for _, addr := range backend.Loopbacks(port) {
			if l, err := s.Listen(addr); err == nil { // or a server here has the port, or the host has no IPv6
				b.listeners = append(b.listeners, l)
				g.Go(func() error { return g.ServeBridge(l, func() (net.Conn, error) { return to.Dial(port) }) })
			}
		}
		if s.ports.bridged == nil {
			s.ports.bridged = map[uint16]bridge{}
		}
		s.ports.bridged[port] = b
	}
}
