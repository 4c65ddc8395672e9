// Package spawn starts bubblewrap, which starts this same program as init.
//
// It runs before most packages are initialised, so that bubblewrap need not wait
// for them. Go keeps that order only while nothing here imports package unicode,
// as strings, fmt and x/sys/unix do.
package spawn

// The descriptors that bubblewrap inherits.
const (
	ChannelFD = 3 + iota
	executableFD
	optionsFD
	FirstFileFD
)

// InitArg tells the program that it is the sandbox's init.
const InitArg = "--sbx-init"

// Options are bubblewrap's options in order, each with its values.
type Options = [][]string

// Namespaces returns the options that every sandbox starts with.
func Namespaces() Options {
	return Options{
		{"--unshare-user"}, {"--unshare-pid"}, {"--unshare-ipc"}, {"--unshare-uts"}, {"--unshare-net"}, {"--unshare-cgroup-try"},
		{"--as-pid-1"}, {"--cap-drop", "ALL"},
	}
}

// Proc returns the option that mounts a new /proc, or the host's.
func Proc(hostProc bool) []string {
	if hostProc {
		return []string{"--ro-bind", "/proc", "/proc"}
	}
	return []string{"--proc", "/proc"}
}

// initCapabilities are held inside the sandbox's own namespaces, by init alone.
var initCapabilities = []string{
	"CAP_SYS_ADMIN",        // mounts
	"CAP_SYS_CHROOT",       // a root other than the host's
	"CAP_NET_ADMIN",        // the redirect
	"CAP_NET_BIND_SERVICE", // the stub resolver
	"CAP_SYS_PTRACE",       // the gate, for undumpable processes
	"CAP_SYS_NICE",         // the timer slack of its own threads
	"CAP_SETPCAP",          // emptying the command's bounding set
}

// Base returns options that make the namespaces and leave the mounts to init, which
// is much quicker at them: bubblewrap rereads the mount table for every bind. They
// depend on no rule, so bubblewrap can start while the rules are being read.
//
// They avoid --dev, with which the namespaces would belong to an outer user
// namespace, where init's capabilities count for nothing.
func Base(hostProc bool) Options {
	o := Namespaces()
	for _, name := range initCapabilities {
		o = append(o, []string{"--cap-add", name})
	}
	return append(o, []string{"--bind", "/", "/"}, Proc(hostProc))
}
