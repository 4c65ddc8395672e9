package layer

import (
	"io/fs"

	"sbx/internal/inputs"
)

// StandsIn reports whether a file in a linked layer's directory only stands in for the host's at path:
// it is a copy that no command has changed, or an empty file with no permissions, on which the host's is mounted.
func StandsIn(own, path string) bool {
	private, err1 := inputs.Lstat(own)
	host, err2 := inputs.Lstat(path)
	if err1 != nil || err2 != nil || !private.Mode().IsRegular() {
		return false
	}
	return private.Mode() == fs.ModeSticky || private.Mode() == host.Mode() && private.Size() == host.Size() && private.ModTime().Equal(host.ModTime())
}
