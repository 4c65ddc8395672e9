package keep

import (
	"slices"

	"sbx/internal/launch"
	"sbx/profile"
)

// Where a sandbox shares the host's loopback there is nothing to relay. To publish a port is to let commands listen
// on it and connect to it, and that is settled when a compartment is built. So the port goes into the policy.

// withPorts returns the policy for a compartment whose commands pass those ports to --publish.
func (g *Group) withPorts(policy *profile.Policy, flags []uint16) *profile.Policy {
	if g.ownLoopback || policy.Isolation.LocalBinding {
		return policy
	}
	wider := *policy
	wider.Network.Publish = slices.Concat(policy.Network.Publish, g.ports.asked, flags)
	return &wider
}

// checkShared refuses a port on which commands would find a server of the host's. It goes by the latest surveys.
func (g *Group) checkShared(ports ...uint16) error {
	for _, port := range ports {
		if g.sharesLoopback && g.servers()[port] == nil {
			if err := launch.CheckFree(port); err != nil {
				return err
			}
		}
	}
	return nil
}
