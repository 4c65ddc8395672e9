package integration

import (
	"os"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func init() {
	// "on-host NAME PROGRAM ARG..." becomes the program, with what that host's kernel offers.
	helpers["on-host"] = func(args []string) error {
		runtime.LockOSThread()
		env := os.Environ()
		if err := os.Setenv(hostVar, args[0]); err != nil {
			return err
		}
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		if err := becomeHost(); err != nil {
			return err
		}
		return syscall.Exec(args[1], args[1:], env)
	}
}

// A wrapper around bubblewrap can take Landlock from init, though the launcher has it.
func TestNoGateWhereOnlyInitLacksLandlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`mkdir ~/bin; printf '#!/bin/sh\nexec %s helper on-host no-landlock %s "$@"\n' "$HELPER" "$(command -v bwrap)" > ~/bin/bwrap; chmod +x ~/bin/bwrap`).ok()
	w.sh(`PATH=~/bin:$PATH sbx run -- touch allowed`).ok()
	w.sh(`PATH=~/bin:$PATH sbx run -- test -d .bashrc`).ok() // the placeholder
	w.sh(`PATH=~/bin:$PATH sbx run -c 'echo planted > .bashrc'`).fails()
	if !w.exists("allowed") || w.exists(".bashrc") {
		t.Errorf("the workspace holds %s", w.list("."))
	}
}
