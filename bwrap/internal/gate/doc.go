// Package gate lets the command change files in a place where some names are
// protected, with no placeholder standing on those names.
//
// Landlock withholds every right to write there, and seccomp hands each call
// that would need one to init. Init resolves the path, asks the rules, and
// makes the call itself, on the descriptors that it checked. Whatever it does
// not carry out goes back to the kernel, which refuses. So a command that
// rewrites a path after the check gains nothing.
package gate
