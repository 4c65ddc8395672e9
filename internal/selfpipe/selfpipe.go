// Package selfpipe catches the signals that sbx passes on to a command, with a handler that writes each
// one's number to a pipe. Package os/signal starts two threads, and waits for one of them for each signal,
// which takes a quarter of a kept command's time.
//
// The handler takes the place of Go's, so it is only for a program that has no other use for those signals.
// Like package shortcut, this one must import next to nothing.
package selfpipe

import "syscall"

// Signals are those that are caught.
var Signals = []syscall.Signal{
	syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH,
	syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
}

// Allowed is set by a program that leaves the Signals to this package.
var Allowed bool
