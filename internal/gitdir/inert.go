package gitdir

import (
	"slices"
	"strings"
)

// inertKeys cannot make git run a program or touch files outside the checkout.
// A star stands for the subsection.
var inertKeys = []string{
	"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
	"core.ignorecase", "core.precomposeunicode", "core.symlinks", "core.autocrlf", "core.eol",
	"core.sparsecheckout", "core.sparsecheckoutcone",
	"extensions.objectformat", "extensions.refstorage",
	"user.name", "user.email", "init.defaultbranch", "gc.auto", "lfs.repositoryformatversion",
	"pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "fetch.prune",
	"branch.*.merge", "branch.*.rebase", "branch.*.description",
	"remote.*.fetch", "remote.*.tagopt", "remote.*.prune", "remote.*.promisor", "remote.*.partialclonefilter",
	"commit.gpgsign", "tag.gpgsign", "core.quotepath", "core.longpaths", "rerere.enabled", "merge.conflictstyle", "merge.ff",
	"rebase.autostash", "rebase.autosquash", "color.ui", "advice.detachedhead", "maintenance.auto", "diff.renames",
	"branch.*.vscode-merge-base", "branch.*.gh-merge-base", "branch.*.github-pr-owner-number", "remote.*.gh-resolved",
	"submodule.active", "submodule.*.active",
}

// locationKeys hold a remote's name or address, and are inert if it is.
var locationKeys = []string{"remote.*.url", "remote.*.pushurl", "submodule.*.url", "branch.*.remote", "branch.*.pushremote"}

func (e Entry) generic() string {
	if e.HasSubsection {
		e.Subsection = "*"
	}
	return e.Key()
}

// Inert reports whether e, one of c's variables, is known to run no program.
// Pushing to a local path runs the hooks of the repository there, so safePath
// judges those.
func (c Config) Inert(e Entry, safePath func(string) bool) bool {
	if !slices.Contains(locationKeys, e.generic()) {
		return slices.Contains(inertKeys, e.generic())
	}
	if e.Section == "branch" && (e.Value == "." || c.Get("remote."+e.Value+".url") != "") {
		return true
	}
	if e.Section == "branch" && !strings.Contains(e.Value, ":") {
		return false // git takes a name that is no remote's for a path
	}
	before, after, hasColon := strings.Cut(e.Value, ":")
	switch {
	case e.Value == "" || e.Value[0] == '-':
		return false
	case !hasColon || strings.Contains(before, "/"):
		return safePath(e.Value)
	case before == "file":
		path, ok := strings.CutPrefix(after, "///")
		return ok && !strings.Contains(path, "%") && safePath("/"+path)
	case strings.HasPrefix(after, "//"):
		return slices.Contains([]string{"https", "http", "ssh", "git"}, before)
	}
	// "host:path" is ssh; "helper::address" names a program.
	return !strings.HasPrefix(after, ":")
}

// isAddressIn reports whether e says where one of c's remotes is, and so where the user's next push goes.
func (e Entry) isAddressIn(c Config) bool {
	return (e.generic() == "remote.*.url" || e.generic() == "remote.*.pushurl") && c.Get("remote."+e.Subsection+".url") != ""
}

// RiskyChange returns a key that is not inert and that differs between two configurations, or "".
func RiskyChange(before, after Config, safePath func(string) bool) string {
	for _, e := range slices.Concat(before, after) {
		key := e.Key()
		moved := e.isAddressIn(before) && !slices.Equal(before.values(key), after.values(key))
		// Without its URL, git takes a remote's name for a path.
		lost := e.generic() == "remote.*.url" && after.Get(key) == ""
		// These say what the repository is.
		recast := (key == "core.bare" || e.Section == "extensions") && before.Get(key) != after.Get(key)
		if moved || lost || recast {
			return key
		}
	}
	anyPath := func(string) bool { return true }
	old := slices.DeleteFunc(slices.Clone(before), func(e Entry) bool { return before.Inert(e, anyPath) })
	changed := slices.DeleteFunc(slices.Clone(after), func(e Entry) bool {
		if slices.Contains(before, e) { // a remote that the user chose may stay
			return !slices.Contains(old, e) && after.Inert(e, anyPath)
		}
		return after.Inert(e, safePath)
	})
	for i, e := range changed {
		if !slices.Contains(old, e) {
			return e.Key()
		} else if i >= len(old) || old[i] != e {
			return old[min(i, len(old)-1)].Key()
		}
	}
	if len(old) > len(changed) {
		return old[len(changed)].Key()
	}
	return ""
}

// Paths returns the values that make git read hooks or more configuration from elsewhere.
func (c Config) Paths() (hooks, includes []string) {
	for _, e := range c {
		switch e.generic() {
		case "core.hookspath":
			hooks = append(hooks, e.Value)
		case "include.path", "includeif.*.path":
			includes = append(includes, e.Value)
		}
	}
	return hooks, includes
}
