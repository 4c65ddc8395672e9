// Package early starts the sandbox while the program's other packages are still
// being initialised. Like package spawn, it must not import package unicode.
package early
