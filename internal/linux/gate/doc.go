// Package gate lets the command change files in a place where some names are
// protected, with no placeholder standing on those names.
//
// Landlock withholds every right to write there, and seccomp hands each call
// that would need one to init. Init resolves the path, asks the rules, and
// makes the call itself, on the descriptors that it checked. Whatever it does
// not carry out goes back to the kernel, which refuses. So a command that
// rewrites a path after the check gains nothing. Landlock does not govern
// modes or, in older kernels, connections, so those calls never go back.
//
// Programs must not be able to tell that the gate is there. A signal that comes
// before init has received a call can fail it with EINTR, so the gate takes as
// few calls as it can, and always has a thread waiting for the next. It asks
// the kernel afresh for whatever a call depends on, and no call waits for
// another, except beneath a directory that is being moved: see claims_linux.go.
package gate
