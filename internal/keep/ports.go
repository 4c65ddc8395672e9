package keep

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"sbx/internal/launch"
	"sbx/profile"
)

// publishing is which of a Group's ports are offered on the host.
type publishing struct {
	// asked are from [Group.Publish], and last as long as the Group.
	asked []uint16
	flags []*flagged
	// offered are on the host now, and refused could not be.
	offered []uint16
	refused map[uint16]error
	// announced are the listening ports that the user has been told of.
	announced []uint16
}

// flagged are the ports of one command's --publish. They last while it runs, and then for the server that it has left.
type flagged struct {
	ports []uint16
	// ended is zero while the command runs.
	ended time.Time
	// served are those that a server has listened on.
	served []uint16
}

// startUp is how long a server that was started in the background has to take its port.
const startUp = time.Minute

func (p *publishing) addFlags(ports []uint16) *flagged {
	f := &flagged{ports: slices.Clone(ports)}
	if len(ports) > 0 {
		p.flags = append(p.flags, f)
	}
	return f
}

// wanted returns the ports to offer, beyond those in the settings.
func (p *publishing) wanted(listening []uint16, busy bool) []uint16 {
	wanted := slices.Clone(p.asked)
	p.flags = slices.DeleteFunc(p.flags, func(f *flagged) bool {
		f.ports = slices.DeleteFunc(f.ports, func(port uint16) bool {
			served := slices.Contains(f.served, port)
			if slices.Contains(listening, port) {
				if !served {
					f.served = append(f.served, port)
				}
				return false
			}
			return !f.ended.IsZero() && (served || !busy || time.Since(f.ended) > startUp)
		})
		wanted = append(wanted, f.ports...)
		return len(f.ports) == 0
	})
	return wanted
}

// followsPorts reports whether anything is to happen when a server starts to listen.
func (g *Group) followsPorts() bool {
	return len(g.ports.asked)+len(g.ports.flags) > 0 || len(g.compartments) > 1 || len(g.compartments) == 1 && g.compartments[0].Publishes()
}

// servers returns the compartment that listens on each port. Of two, the newer counts.
func (g *Group) servers() map[uint16]*launch.Sandbox {
	servers := map[uint16]*launch.Sandbox{}
	for _, c := range g.compartments {
		for _, port := range c.survey.Ports {
			servers[port] = c.Sandbox
		}
	}
	return servers
}

// leadPorts opens a way to each server from the other compartments and, where that is wanted, from the host.
func (g *Group) leadPorts() {
	servers := g.servers()
	busy := slices.ContainsFunc(g.compartments, func(c *compartment) bool { return !c.isEmpty() })
	wanted := g.ports.wanted(slices.Collect(maps.Keys(servers)), busy)
	g.ports.offered, g.ports.refused = nil, map[uint16]error{}
	for _, c := range g.compartments {
		others := maps.Clone(servers)
		for _, port := range c.survey.Ports {
			delete(others, port)
		}
		c.Bridge(others)
		own := slices.DeleteFunc(slices.Clone(c.survey.Ports), func(port uint16) bool { return servers[port] != c.Sandbox })
		offered, refused := c.Publish(own, wanted)
		g.ports.offered = append(g.ports.offered, offered...)
		maps.Copy(g.ports.refused, refused)
	}
}

// announcePorts tells of each port once for as long as something listens on it.
func (g *Group) announcePorts() []profile.Notice {
	listening := slices.Sorted(maps.Keys(g.servers()))
	fresh := slices.DeleteFunc(slices.Clone(listening), func(port uint16) bool {
		return slices.Contains(g.ports.announced, port) || slices.Contains(g.ports.offered, port) || g.ports.refused[port] != nil
	})
	g.ports.announced = listening
	const most = 3
	var notices []profile.Notice
	for _, port := range fresh[:min(len(fresh), most)] {
		notices = append(notices, profile.Notice{Text: fmt.Sprintf("port %d is listening in the sandbox; to open it from outside, run `sbx publish %[1]d`", port)})
	}
	return notices
}

// Publish offers a port on the host's loopback whenever something listens there. It fails if one does now, and the host's is taken.
func (g *Group) Publish(port uint16) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.ports.asked, port) {
		g.ports.asked = append(g.ports.asked, port)
	}
	g.surveyAll()
	g.arrange()
	return g.ports.refused[port]
}
