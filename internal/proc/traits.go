package proc

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Traits are what a process passes to its children without a word, apart from its umask.
type Traits struct {
	Limits [len(resources)]unix.Rlimit
	// Ignored says which of the ignorable signals are.
	Ignored [len(ignorable)]bool
	Nice    int
}

var (
	resources = [...]int{
		unix.RLIMIT_AS, unix.RLIMIT_CORE, unix.RLIMIT_CPU, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE,
		unix.RLIMIT_MEMLOCK, unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC, unix.RLIMIT_STACK,
	}
	// Go's runtime forgets whether any other signal was ignored.
	ignorable = [...]syscall.Signal{syscall.SIGHUP, syscall.SIGINT}
)

// Own returns this process's umask and traits. It is for a program that opens no files meanwhile:
// the umask, and the limit on open files that it started with, can only be read by changing them.
func Own() (umask int, t Traits) {
	umask = syscall.Umask(0o077)
	syscall.Umask(umask)
	// Go raises that limit for itself, and tells nobody the old one. It puts it back for an exec, even one that fails.
	_ = syscall.Exec("", nil, nil)
	for i, resource := range resources {
		_ = unix.Getrlimit(resource, &t.Limits[i]) // each exists
	}
	raiseFileLimit()
	for i, sig := range ignorable {
		t.Ignored[i] = signal.Ignored(sig)
	}
	t.Nice = nice()
	return umask, t
}

// Adopt gives the traits to what the calling thread starts, as far as that needs no privilege.
func (t *Traits) Adopt() error {
	for i, resource := range resources {
		var now unix.Rlimit
		_ = unix.Getrlimit(resource, &now) // each exists
		want := syscall.Rlimit{Cur: min(t.Limits[i].Cur, now.Max), Max: min(t.Limits[i].Max, now.Max)}
		if err := syscall.Setrlimit(resource, &want); err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
	}
	for i, sig := range ignorable {
		if t.Ignored[i] {
			signal.Ignore(sig)
		} else {
			signal.Notify(make(chan os.Signal, 1), sig) // a handler, which an exec replaces with the default
		}
	}
	_ = unix.Setpriority(unix.PRIO_PROCESS, 0, t.Nice) // it can only rise
	return nil
}
