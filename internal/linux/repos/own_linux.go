package repos

import (
	"path/filepath"

	"sbx/internal/fspath"
)

// IsCommands reports whether path is part of what a command has made, and has yet to be swept.
func (j *Judge) IsCommands(path string) bool {
	j.notes.mu.Lock()
	defer j.notes.mu.Unlock()
	for _, n := range j.notes.held {
		if !n.unvendored && fspath.Within(path, filepath.Join(n.path, n.name)) {
			return true
		}
	}
	return false
}
