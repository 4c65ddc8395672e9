// Package suspect works out which refusals may have made a command fail, among those that the kernel
// makes unseen: reads of hidden files, connections to the host's sockets, and writes where there is no gate. Watching every such
// call would slow programs down and disturb them, so it goes by what the command names and complains of.
// All of that is the command's own text. Nothing is opened on its word, nor is a hidden name confirmed.
package suspect

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/netstat"
	"sbx/internal/report"
	"sbx/profile"
)

// A Failure is what is known of a command that failed.
type Failure struct {
	Policy *profile.Policy
	Args   []string
	// Env is the environment outside.
	Env    profile.Environ
	Output Output
	// PortsUnseen says that the sandbox cannot tell which ports of its loopback refused a connection.
	PortsUnseen bool
	// WritesUnseen says that there is no gate to report a refused write.
	WritesUnseen bool
}

// These bound the work for a long command line, and the lines that come of it.
const (
	maxWords    = 1000
	maxSuspects = 3
)

// Suspects returns the likeliest refusals first.
func (f Failure) Suspects() []report.Event {
	line := strings.NewReplacer("${HOME}", "~", "$HOME", "~", `"`, "", "'", "").Replace(strings.Join(f.Args, " "))
	refused := words(complaints(f.Output.end(), "denied", "eacces", "not permitted", "refused"))
	named := slices.Concat(refused, words(line))
	var paths, ports []string
	for _, t := range toolsIn(line) {
		paths, ports = append(paths, t.paths(f.Policy, f.Env, named)...), append(ports, t.port)
	}
	var events []report.Event
	if f.WritesUnseen {
		events = f.refusedWrites()
	}
	for i, word := range slices.Concat(named, paths, f.hiddenDependencies()) {
		// One file stands for all that a rule hides.
		e, ok := f.aboutPath(fspath.Absolute(f.Policy.Places.Dir, fspath.ExpandHome(word, f.Policy.Places.Home)))
		// The command has said that it was refused a path, and a rule does refuse it.
		if e.Guessed = i >= len(refused); ok && !slices.ContainsFunc(events, func(known report.Event) bool { return known.Rule == e.Rule }) {
			events = append(events, e)
		}
	}
	if f.PortsUnseen && slices.ContainsFunc(named, namesLoopback) {
		for _, e := range ClosedPorts(&f.Policy.Network, portsIn(append(named, ports...))) {
			e.Guessed = true
			events = append(events, e)
		}
	}
	return events[:min(len(events), maxSuspects)]
}

func (f Failure) aboutPath(path string) (e report.Event, ok bool) {
	if fspath.CrossesProc(path) {
		return e, false // here it would tell of the host's processes
	}
	if d := f.Policy.CheckRead(path); !d.Allowed() {
		masked := slices.ContainsFunc(f.Policy.Files.Points, func(p fsplan.Point) bool { return p.Masked && p.Path == path })
		return report.Event{Op: report.Read, Target: path, Decision: d}, !masked && fspath.Exists(f.hiddenFrom(path))
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return e, false
	}
	// Where the command can write, a socket with no server outside is likely its own.
	e = report.Event{Op: report.Connect, Target: fspath.RealPath(path), Decision: f.Policy.CheckSocket(path)}
	return e, !e.Allowed() && (!f.Policy.CheckWrite(path).Allowed() || netstat.IsBound(e.Target))
}

// hiddenFrom returns the outermost hidden directory on a hidden path, or else the path.
func (f Failure) hiddenFrom(path string) string {
	for path != "/" && !f.Policy.CheckRead(fspath.Parent(path)).Allowed() {
		path = fspath.Parent(path)
	}
	return path
}

// words splits text at all that a usual path does not hold.
func words(text string) []string {
	all := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/.~_-+@", r)
	})
	return all[:min(len(all), maxWords)]
}

// namesLoopback also knows the word that a URL leaves, such as "//user@localhost".
func namesLoopback(word string) bool {
	host := word[strings.LastIndexAny(word, "/@")+1:]
	return host == "localhost" || host == "127.0.0.1"
}

func portsIn(words []string) (ports []uint16) {
	for _, word := range words {
		number, _, _ := strings.Cut(word, "/") // as in a URL
		if port, err := strconv.ParseUint(number, 10, 16); err == nil {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}
