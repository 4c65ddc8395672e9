// Package confine takes from a thread, and so from the command that it forks,
// all that the command must not have: capabilities, system calls by seccomp, and
// files by Landlock. It also has the one table of what each kind of host allows.
package confine

import "cmp"

// The Landlock ABI versions that brought what sbx uses.
const (
	abiRefer    = 2 // below it, any file rule forbids renames between directories
	abiTruncate = 3
	abiPorts    = 4
	abiScopes   = 6
	abiSockets  = 9 // judges a connection to a Unix socket by its path
)

// A Host is what the kernel offers inside a sandbox.
type Host struct {
	// Capable is set if init has capabilities in the sandbox's namespaces.
	Capable bool
	// LandlockABI is 0 if there is no Landlock.
	LandlockABI int
	// NoListener says why init cannot serve system calls for the command, or is "".
	NoListener string
	// Repeats is set if a signal makes a process repeat a call that init has taken, as before Linux 5.19.
	Repeats bool
}

// Needs are what a policy asks of the confinement.
type Needs struct {
	// NoGate says why the policy rules the gate out, or is "".
	NoGate string
	// Trace has the gate see reads too.
	Trace bool
	// AllSockets opens every Unix socket, and HostProc says that /proc is the host's.
	AllSockets, HostProc bool
	// ListsSockets is set if it opens some.
	ListsSockets   bool
	UserNamespaces bool
}

// A Mode is how a sandbox is confined on one Host.
type Mode struct {
	Host
	// NoGate says why absent protected names need placeholders, or is "".
	NoGate string
	Filter Variant
}

// Gated reports whether the gate guards names.
func (m Mode) Gated() bool { return m.NoGate == "" }

// Mode works out the best confinement that h allows. In each part of the table, the first row that applies decides.
func (h Host) Mode(n Needs) Mode {
	m := Mode{Host: h}
	m.NoGate = cmp.Or(
		n.NoGate,
		when(h.LandlockABI < abiRefer, "this kernel lacks Landlock ABI 2"),
		h.NoListener,
		// A repeated bind or connect can be recognised, but a mkdir or a rename cannot.
		when(h.Repeats, "this kernel's seccomp is older than Linux 5.19"))
	m.Filter.Sockets = cmp.Or(
		when(n.AllSockets, SocketsOpen),
		when(h.LandlockABI >= abiSockets && n.ListsSockets && m.Gated() && !n.Trace, SocketsListed),
		when(h.LandlockABI >= abiSockets, SocketsLandlock),
		// In the host's /proc, init could not find the command's processes by their numbers.
		when(h.NoListener == "" && !n.HostProc, SocketsBrokered),
		SocketsRefused)
	m.Filter.Files = cmp.Or(
		when(m.Gated() && n.Trace, FilesTraced),
		when(m.Gated(), FilesGated),
		when(n.UserNamespaces, FilesNested),
		FilesPlain)
	return m
}

// BareMode is that of a sandbox with no namespaces. It cannot be had unless it is Gated.
func BareMode(abi int) Mode {
	return Mode{
		Host:   Host{LandlockABI: abi},
		NoGate: when(abi < abiRefer, "this kernel lacks Landlock ABI 2, of Linux 5.19"),
		Filter: Variant{SocketsMade, cmp.Or(when(abi >= abiScopes, FilesBare), FilesBareSignals)},
	}
}

// Bare reports whether the sandbox has no namespaces.
func (m Mode) Bare() bool { return m.Filter.Sockets == SocketsMade }

func when[T ~string](applies bool, then T) T {
	if applies {
		return then
	}
	return ""
}
