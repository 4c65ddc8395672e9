package bwrap

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"sbx/internal/rules"
	"sbx/internal/spawn"
	"sbx/internal/sweep"
)

// A Spec is all that init is told. It travels by descriptor and holds nothing
// that the command may not see.
type Spec struct {
	Args, Env []string
	// EnvWithoutRedirect replaces Env if connections cannot be redirected.
	EnvWithoutRedirect []string
	Dir                string
	// Replace lists files of the host's to cover with others, where init can mount.
	Replace []File
	// Plan is set by [Start].
	Plan    Plan
	Network Network
	// Terminal, if set, gives the command a terminal of the sandbox's own.
	Terminal *Terminal

	// Sockets are the host's Unix sockets that may be used.
	Sockets              []rules.Pattern
	AllSockets           bool
	NestedUserNamespaces bool

	// Rules are the policy's, by which init keeps the protections in place.
	Rules []*rules.FileRule
	// Gate guards absent names, which then need no placeholder. See [GateObstacle].
	Gate bool
	// Temp is the command's $TMPDIR, or "".
	Temp string
	// Checkouts are where git would resolve a remote's relative path from.
	Checkouts []string
	// Trace has the gate report refused reads too.
	Trace bool
	// GitConfigs take the command's inert edits, through the gate.
	GitConfigs []string
	// WatchRepos has the gate note the repositories that the command makes, to be swept.
	WatchRepos bool

	// MaxProcs, if not 0, is enforced by a resource limit.
	MaxProcs int

	// Sweep is done by init if the launcher is killed, and so cannot do it.
	Sweep sweep.Job

	// Pinned is set by [Start]: the plan's pins, if the gate keeps them.
	Pinned []Node
	// Capable is set by [Start]: init has capabilities, and builds most of the plan itself.
	Capable bool
	// TimerSlack is set by [Start], to the caller's.
	TimerSlack spawn.Slack
	// Redirects is set by [Start], if the Network has a redirect.
	Redirects redirects
}

// A File is a path and the content that the command finds there.
type File struct{ Path, Content string }

// Network says which sockets init opens for the launcher to serve.
type Network struct {
	// Proxies and Forwards are loopback addresses inside the sandbox.
	Proxies, Forwards []netip.AddrPort
	// Redirect sends TCP for any other machine to the launcher.
	Redirect bool
	// RedirectLoopback does the same for loopback ports on which nothing inside listens.
	RedirectLoopback bool
}

// A Terminal describes the user's terminal, which the sandbox's own copies.
type Terminal struct {
	Modes unix.Termios
	Size  unix.Winsize
	// Streams says which of the standard streams are on it.
	Streams [3]bool
}

type socketRole int

const (
	roleProxy socketRole = iota
	roleForward
	roleRedirect
	roleDNS
	roleDNSStream
)

// A failure is why init could not start the command.
type failure int

const (
	failSetup failure = iota
	failNoCapabilities
	failNoGate
	failRaced // a file was replaced while the sandbox was being built
	failNotFound
	failNotExecutable
)
