package bwrap

import (
	"os"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/linux/mount"
	"sbx/profile"
)

// A listing is the inode of each entry of the directories that hold hidden paths. Where init has no
// capabilities, Landlock opens those entries to reading one by one, and cannot add one that comes later.
type listing map[string]uint64

func listingOf(hiding mount.Hiding, places profile.Places) listing {
	l := listing{}
	for dir := range hiding.WithParents(places.Home) {
		// Claude Code replaces its own files between any two commands, and no command needs them.
		if dir == places.ClaudeConfig {
			continue
		}
		entries, _ := fspath.ReadDir(dir) // it need not exist
		for _, e := range entries {
			path := fspath.Child(dir, e.Name())
			if info, err := os.Lstat(path); err == nil && !hiding.Dirs[dir].Names[e.Name()] && !strings.HasPrefix(e.Name(), ".claude.json") {
				l[path] = info.Sys().(*syscall.Stat_t).Ino
			}
		}
	}
	return l
}

// added returns an entry that old lacks, or "".
func (l listing) added(old listing) string {
	for path, inode := range l {
		if old[path] != inode {
			return path
		}
	}
	return ""
}
