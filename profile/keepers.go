package profile

import "path/filepath"

// OwnState is the Key of the defaults that close sbx's state directories.
const OwnState = "sbx's own state"

// Keepers is the directory of the sockets of kept sandboxes.
func (p Places) Keepers() string { return filepath.Join(p.State, "kept") }
