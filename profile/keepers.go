package profile

import "path/filepath"

// Keepers is the directory of the sockets of kept sandboxes.
func (p Places) Keepers() string { return filepath.Join(p.State, "kept") }
