package spawn

import (
	"os"
	"path"
	"sync/atomic"
	"syscall"
)

// early is the process that [Early] started, until it is claimed.
var early atomic.Pointer[Process]

// Early starts bubblewrap for the next call of [Ahead]. It must be called
// during package initialisation, which stays on one thread.
func Early() {
	slack := currentSlack()
	startSlack.Set()
	defer slack.Set()
	if p := Ahead(os.Getenv("PATH")); p != nil {
		p.TimerSlack = slack
		early.Store(p)
	}
}

// Abandon ends what [Early] started, if nothing has claimed it.
func Abandon() {
	if p := early.Swap(nil); p != nil {
		p.Close()
	}
}

// Ahead returns a bubblewrap with the [Base] options, started before any policy
// is known. It returns nil unless the first one in the $PATH list is the system's.
func Ahead(list string) *Process {
	if p := early.Swap(nil); p != nil {
		return p
	}
	found := OnPath(list)
	if len(found) == 0 || !IsSystem(found[0]) {
		return nil
	}
	p, _ := Start(found[0], Base(false), nil) // the run tries again, and says why
	return p
}

// OnPath returns every bubblewrap in a $PATH list.
func OnPath(list string) (found []string) {
	if list == "" {
		list = "/usr/bin:/bin"
	}
	start := 0
	for end, c := range list + ":" {
		if c != ':' {
			continue
		}
		if file := path.Join(list[start:end], "bwrap"); IsProgram(file) {
			found = append(found, file)
		}
		start = end + 1
	}
	return found
}

// IsProgram reports whether file is absolute and may be run.
func IsProgram(file string) bool {
	const executable = 1
	return path.IsAbs(file) && syscall.Access(file, executable) == nil
}

// IsSystem reports whether file is the distribution's, which stays good even if a policy opens its directory.
func IsSystem(file string) bool {
	dir := path.Dir(file)
	return dir == "/usr/bin" || dir == "/bin" || dir == "/usr/local/bin"
}
