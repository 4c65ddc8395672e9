package selfpipe

import "syscall"

// Catch has no handler for macOS.
func Catch() (pipe int, ok bool) { return -1, false }

// Discard has none either.
func Discard() (ok bool) { return false }

// Release has nothing to undo.
func Release(syscall.Signal) {}
