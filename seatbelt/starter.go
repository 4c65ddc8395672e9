package seatbelt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/environ"
)

// start becomes the command. It runs inside the sandbox.
func start() error {
	commands := os.NewFile(commandFD, "command")
	command, err := receive[Command](commands)
	if err != nil {
		return err
	}
	if err := os.Chdir(command.Dir); err != nil {
		return err
	}
	// The status moves to a descriptor that the exec will close, which is how sbx learns of success.
	fd, err := unix.FcntlInt(statusFD, unix.F_DUPFD_CLOEXEC, stderrFD+1)
	if err != nil {
		return err
	}
	status := os.NewFile(uintptr(fd), "status")
	if err := errors.Join(unix.Dup2(stderrFD, 2), unix.Close(stderrFD), commands.Close()); err != nil {
		return err
	}
	fmt.Fprint(status, markConfined)

	name := command.Args[0]
	path, err := environ.LookPath(name, command.Env)
	if err != nil {
		fmt.Fprint(status, markNotFound+name+": command not found")
		return nil
	}
	err = syscall.Exec(path, command.Args, command.Env)
	if errors.Is(err, fs.ErrNotExist) {
		fmt.Fprint(status, markNotFound)
	}
	fmt.Fprintf(status, "%s: %v", name, err)
	return nil
}
