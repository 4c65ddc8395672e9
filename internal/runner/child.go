package runner

import (
	"os"
	"slices"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/environ"
)

// A Child is a process to fork.
type Child struct {
	backend.Command
	// Files are its three standard streams, and then the cgroups that it is to join.
	Files []int
	// Leads makes it a leader, which is given all of Files and no limits.
	Leads bool
}

// Fork starts the child from the calling thread, whose directory, umask and $PATH it changes.
// If a limit cannot be applied, it returns the killed child with the error.
func (c Child) Fork() (pid int, err error) {
	if err := os.Chdir(c.Dir); err != nil {
		return 0, err
	}
	if c.Umask != nil {
		defer syscall.Umask(syscall.Umask(*c.Umask))
	}
	path, err := environ.LookPath(c.Args[0], c.Env)
	if err != nil {
		return 0, backend.NewExecError(c.Args[0], "", err)
	}
	// A group of its own keeps kill(0) to the command, and lets Ctrl-Z stop it.
	attr, files, cgroups := &syscall.SysProcAttr{Setpgid: true}, c.Files[:3], c.Files[3:]
	if c.Leads {
		files, cgroups = c.Files, nil
	}
	if c.Terminal != nil {
		stream := slices.Index(c.Terminal.Streams[:], true)
		attr.Foreground, attr.Ctty = true, files[stream]
		if c.Leads {
			attr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: stream}
		}
	}
	attr.Ptrace = len(cgroups) > 0 || c.MaxProcs > 0 // holds it at its first instruction, until the limits are on it
	var fds []uintptr
	for _, fd := range files {
		fds = append(fds, uintptr(fd))
	}
	if pid, err = syscall.ForkExec(path, c.Args, &syscall.ProcAttr{Env: c.Env, Files: fds, Sys: attr}); err != nil {
		return 0, backend.NewExecError(c.Args[0], path, err)
	} else if attr.Ptrace {
		err = limit(pid, cgroups, c.MaxProcs)
	}
	return pid, err
}
