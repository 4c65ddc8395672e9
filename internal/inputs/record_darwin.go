package inputs

import "io/fs"

// Watch does nothing: macOS tells of changes to a tree only some time after they were made.
func Watch() {}

// IsWatching is always false.
func IsWatching() bool { return false }

// A record is never made.
type record struct{}

func begin() *record { return nil }

func (*record) note(string, Aspect)                           {}
func (*record) noteListing(string) func([]fs.DirEntry, error) { return nil }
func (*record) recheck(func() bool)                           {}
func (*record) finish() bool                                  { return false }
func (*record) holds() bool                                   { return false }
func (*record) drop()                                         {}
