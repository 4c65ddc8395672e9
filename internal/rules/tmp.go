package rules

import (
	"os"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
)

// Tmp is the directory that [RuleSet.KeepsOutput] is about.
const Tmp = "/tmp"

// KeepsOutput reports whether a sandbox with no mounts keeps a file that is written at a real path in the workspace's
// layer, in place of refusing it. That serves "> /tmp/out.log". No directory could be entered there, so it has only plain files.
func (s *RuleSet) KeepsOutput(path string) bool {
	if fspath.Parent(path) != Tmp || !s.Unruled(path) {
		return false
	}
	info, err := inputs.Lstat(path)
	return os.IsNotExist(err) || err == nil && info.Mode().IsRegular()
}
