// Package examples holds the examples of the manual, for the tests that run them.
package examples

import "embed"

// Files are the examples, each in a directory of its own.
//
//go:embed policy
var Files embed.FS
