package git

import (
	"path/filepath"
	"slices"
)

// Tracked returns the paths that gitDir's index lists, sorted. For a split
// index, they may include some that have been removed.
func Tracked(gitDir string) ([]string, error) {
	hashSize := HashSize(gitDir)
	paths, shared, err := readIndex(filepath.Join(gitDir, "index"), hashSize, true)
	if err == nil && shared != "" {
		var more []string
		more, _, err = readIndex(filepath.Join(gitDir, "sharedindex."+shared), hashSize, true)
		paths = append(paths, more...)
	}
	slices.Sort(paths)
	return paths, err
}
