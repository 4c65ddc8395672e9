package expect

import (
	"io/fs"
	"os"
	"slices"
	"time"

	"sbx/internal/fspath"
	"sbx/profile"
)

// keepTimes notes the directories in which the probe, or a placeholder of the
// sandbox's, may come and go. restore puts their modification times back.
func keepTimes(policy *profile.Policy, tasks []task) (restore func()) {
	type state struct {
		info  fs.FileInfo
		names []string
	}
	look := func(dir string) (s state) {
		entries, _ := os.ReadDir(dir) // what cannot be listed counts as empty, both times
		for _, e := range entries {
			s.names = append(s.names, e.Name())
		}
		s.info, _ = os.Lstat(dir) // nil if it is not there
		return s
	}
	before := map[string]state{}
	note := func(dir string) {
		if missing := missingPaths(dir); len(missing) > 0 {
			dir = fspath.Parent(missing[0])
		}
		if _, ok := before[dir]; !ok {
			before[dir] = look(dir)
		}
	}
	for _, t := range tasks {
		if t.Action == Write {
			note(t.Real)
		}
	}
	for _, r := range policy.Files.Rules.All() {
		if !r.Effect.Grants() && policy.Plantable(r.Base) {
			note(r.Base)
		}
	}
	return func() {
		for dir, was := range before {
			now := look(dir)
			// A directory whose entries differ was changed by somebody else.
			if os.SameFile(was.info, now.info) && now.info.IsDir() && !now.info.ModTime().Equal(was.info.ModTime()) && slices.Equal(was.names, now.names) {
				_ = os.Chtimes(dir, time.Time{}, was.info.ModTime()) // only its owner can
			}
		}
	}
}
