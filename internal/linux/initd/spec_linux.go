// Package initd is init: PID 1 of a Linux sandbox or, where that has no namespaces, the ancestor of all in it. It finishes building the sandbox,
// starts the commands, and looks after all until they end. All that it knows
// comes in a [Spec], and all that it says goes over the channel to the launcher.
package initd

import (
	"sbx/internal/linux/confine"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/netns"
	"sbx/internal/rules"
	"sbx/internal/sweep"
)

// ChannelFD is where init inherits the channel.
const ChannelFD = 3

// A Spec is the launcher's first message. It describes the sandbox, and holds nothing that a
// command may not see. It comes with the run's journal, and the directory of all runs' journals.
type Spec struct {
	// Mode is for the host that the launcher expects. If init finds less, it says so in [Progress.Host].
	Mode confine.Mode
	// Kept is [backend.Spec.Kept].
	Kept    bool
	Plan    mount.Plan
	Network netns.Config
	// Bare takes the place of those two if the Mode is.
	Bare BareSpec
	// Rules are the policy's.
	Rules []*rules.FileRule
	// Sockets are the host's Unix sockets that may be used.
	Sockets []rules.Pattern
	Gate    GateSpec
	// Sweep is what to disarm at the end. Without the gate, init does that only if the launcher has been killed.
	Sweep sweep.Job
}

// A GateSpec is what only the gate needs.
type GateSpec struct {
	// Temp is the command's $TMPDIR, or "".
	Temp string
	// Pinned are the parents of protected paths, which keep their names.
	Pinned []mount.Node
	// Checkouts are where git would resolve a remote's relative path from.
	Checkouts []string
	// GitConfigs take the command's inert edits.
	GitConfigs []string
	// WatchRepos has the repositories that the command makes noted, to be swept.
	WatchRepos bool
	// State is sbx's state directory, and Held the way from there to the workspace's held changes, or "".
	State, Held string
	// Runs is the real path of the directory of journals.
	Runs string
}

// Progress is what init answers a Spec with, until one is Ready or has an Error.
type Progress struct {
	// Listening has the role of each descriptor that comes with it.
	Listening []netns.Role
	// NoRedirect is [netns.Sockets.NoRedirect].
	NoRedirect string
	Ready      bool

	Error string
	// Changed says that a file changed meanwhile, so a new Plan may succeed.
	Changed bool
	// Host is what init has found, which may call for another Mode.
	Host confine.Host
}

// An Update follows a [backend.Query] of that kind. It moves a gated sandbox to another policy.
type Update struct {
	// Of Spec, the Rules, the Gate, the Sweep and the Plan's Mounts count.
	Spec Spec
	// Opened are the paths that become writable, parents first.
	Opened []string
	// Reveals is set if the rules about reading open more, and then the Plan's Hiding counts too. Revealed are the paths that come into sight.
	Reveals  bool
	Revealed []string
}
