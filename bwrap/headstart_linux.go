package bwrap

import (
	"sbx/internal/spawn"
	"sbx/profile"
)

// A HeadStart is a bubblewrap that was started before the policy was known.
// It waits, with no command, until [Start] takes it or it is closed.
type HeadStart struct{ process *spawn.Process }

// Prepare starts the system's bubblewrap, if that is the one on the PATH.
func Prepare(env profile.Environ) *HeadStart { return &HeadStart{spawn.Ahead(env.Get("PATH"))} }

// take returns the process if it is the one that spec needs, or nil.
func (h *HeadStart) take(path string, spec Spec) (p *spawn.Process) {
	if h != nil && h.process != nil && h.process.Path == path && spec.Capable && !spec.Plan.HostProc {
		p, h.process = h.process, nil
	}
	return p
}

// Close ends the bubblewrap, unless Start has taken it.
func (h *HeadStart) Close() {
	if h != nil && h.process != nil {
		h.process.Close()
		h.process = nil
	}
}
