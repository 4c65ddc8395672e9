package keep

import (
	"fmt"
	"maps"
	"slices"

	"sbx/internal/backend"
	"sbx/internal/launch"
	"sbx/internal/report"
	"sbx/profile"
)

// publishing is which of a Group's ports are offered on the host.
type publishing struct {
	// asked are from [Group.Publish], and last as long as the Group.
	asked []uint16
	// offered are on the host now, and refused could not be.
	offered []uint16
	refused map[uint16]error
	// announced are the listening ports that the user has been told of.
	announced []uint16
}

// followsPorts reports whether anything is to happen when a server starts to listen.
func (g *Group) followsPorts() bool {
	if !g.ownLoopback {
		return false
	}
	return len(g.ports.asked) > 0 || len(g.compartments) > 1 ||
		len(g.compartments) == 1 && (len(g.compartments[0].publish) > 0 || g.compartments[0].Publishes())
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
	g.ports.offered, g.ports.refused = nil, map[uint16]error{}
	for _, c := range g.compartments {
		others := maps.Clone(servers)
		for _, port := range c.survey.Ports {
			delete(others, port)
		}
		c.Bridge(others)
		own := slices.DeleteFunc(slices.Clone(c.survey.Ports), func(port uint16) bool { return servers[port] != c.Sandbox })
		offered, refused := c.Publish(own, slices.Concat(g.ports.asked, c.publish))
		g.ports.offered = append(g.ports.offered, offered...)
		maps.Copy(g.ports.refused, refused)
	}
}

// announcePorts tells of each port once for as long as something listens on it.
func (g *Group) announcePorts(policy *profile.Policy) []profile.Notice {
	listening := slices.Sorted(maps.Keys(g.servers()))
	fresh := slices.DeleteFunc(slices.Clone(listening), func(port uint16) bool {
		return slices.Contains(g.ports.announced, port) || !g.sharesLoopback && slices.Contains(g.ports.offered, port) || g.ports.refused[port] != nil
	})
	g.ports.announced = listening
	if slices.ContainsFunc(fresh, isEphemeral) && g.hasBuildDaemon() {
		fresh = slices.DeleteFunc(fresh, isEphemeral) // where it listens for its own clients
	}
	text := "port %d is listening in the sandbox; to open it from outside, run `sbx publish %[1]d`"
	if g.sharesLoopback {
		text = "port %d is listening; the sandbox shares this machine's loopback, so any program here can connect"
	} else if policy.ForAgent() {
		text = "port %d is listening in the sandbox; if the user is to open it, run `sbx allow publish %[1]d` as a command of its own"
	}
	const most = 3
	var notices []profile.Notice
	for _, port := range fresh[:min(len(fresh), most)] {
		notices = append(notices, profile.Notice{Text: fmt.Sprintf(text, port)})
	}
	return notices
}

// isEphemeral reports whether the kernel may have chosen the port.
func isEphemeral(port uint16) bool { return port >= 32768 }

func (g *Group) hasBuildDaemon() bool {
	return slices.ContainsFunc(g.compartments, func(c *compartment) bool {
		return slices.ContainsFunc(c.Survey(true).Processes, func(p backend.Running) bool { return report.IsBuildDaemon(p.Args) })
	})
}

// Publish offers a port on the host's loopback whenever something listens there. It fails if one does now, and the host's is taken.
// On a loopback that is shared, it opens the port to later commands, and fails if a server of the host's has it.
func (g *Group) Publish(port uint16) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.surveyAll()
	if err := g.checkShared(port); err != nil {
		return err
	} else if !slices.Contains(g.ports.asked, port) {
		g.ports.asked = append(g.ports.asked, port)
	}
	g.arrange()
	return g.ports.refused[port]
}
