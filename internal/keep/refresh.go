package keep

import (
	"slices"

	"sbx/internal/backend"
)

// Refresh puts the present settings in force, with no command to bring them. It returns what had to be ended for that.
func (g *Group) Refresh() (ended []backend.Running) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range slices.Clone(g.compartments) {
		c.survey = c.Survey(true)
		if g.refresh(c); !slices.Contains(g.compartments, c) {
			ended = append(ended, c.survey.Processes...)
		}
	}
	g.arrange()
	return ended
}

// expire takes away the temporary grants that have ended.
func (g *Group) expire() {
	for i := len(g.compartments) - 1; i >= 0; i-- { // refreshing may remove it
		if c := g.compartments[i]; c.latest.Expired() {
			g.refresh(c)
			g.leadPorts()
		}
	}
}

// refresh brings a compartment up to date, or else ends it.
func (g *Group) refresh(c *compartment) {
	if policy, err := g.reload(c); err != nil {
		g.end(c, "its settings can no longer be read: "+err.Error())
	} else if err := g.update(c, policy); err != nil {
		g.end(c, err.Error())
	}
}
