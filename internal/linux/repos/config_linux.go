package repos

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/linux/gate"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// Git edits its configuration by writing config.lock and renaming it.

func (j *Judge) locksMounted(path string) bool {
	config, isLock := strings.CutSuffix(path, ".lock")
	return isLock && slices.Contains(j.Mounted, config)
}

// Drafts the configuration of a repository of the user's, unless a setting denies it.
func (j *Judge) Drafts(e gate.Entry) bool {
	path := e.Path()
	return (j.locksMounted(path) || filepath.Base(path) == "config.lock" && j.Closes(e, fspath.File)) &&
		j.Rules.Access(path) == rules.Writable && j.Rules.OnlyProtected(strings.TrimSuffix(path, ".lock"))
}

// A probe is a chmod of a configuration, by which "git init" sees whether the file system has modes.
type probe struct {
	thread uint32
	gitDir nofollow.FileID
}

// ModeRefused lets Review undo the false conclusion that git draws from the refusal.
func (j *Judge) ModeRefused(thread uint32, config gate.Entry) {
	j.probe.Store(&probe{thread, config.DirID()})
}

// Review passes a draft in which only inert keys have changed.
func (j *Judge) Review(thread uint32, config gate.Entry, draft []byte) (_ []byte, mounted bool, why string) {
	before, err1 := git.ReadConfig(config.Handle())
	if last := j.probe.Swap(nil); last != nil && *last == (probe{thread, config.DirID()}) && before.Get("core.filemode") != "false" {
		draft = bytes.Replace(draft, []byte("filemode = false"), []byte("filemode = true"), 1)
	}
	after, err2 := git.ParseConfig(draft)
	if err1 != nil || err2 != nil || len(draft) > gate.MaxDraft {
		return nil, false, "the file is not one that sbx can check"
	}
	checkout := filepath.Dir(filepath.Dir(config.Path()))
	if key := git.RiskyChange(before, after, func(remote string) bool { return j.SafeRemote(checkout, remote) }); key != "" {
		return nil, false, "the change to " + key + " is not one that sbx knows to be harmless"
	}
	return draft, slices.Contains(j.Mounted, config.Path()), ""
}
