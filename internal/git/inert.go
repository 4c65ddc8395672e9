package git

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
	"submodule.active", "submodule.*.active", "worktree.userelativepaths",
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
	key := e.generic()
	switch {
	// Git passes names and values on to other git commands, where "--upload-pack=x" runs x.
	case e.HasSubsection && (e.Subsection == "" || !isOperand(e.Subsection)), e.Name != "description" && key != "gc.auto" && key != "remote.*.tagopt" && !isOperand(e.Value):
		return false
	case e.Section == "remote" && !c.hasRemote(e.Subsection): // git takes such a name for the address
		return false
	case e.Section == "submodule" && e.HasSubsection && !staysInside(e.Subsection):
		return false
	case !slices.Contains(locationKeys, key):
		values := inertValues(key)
		return slices.Contains(inertKeys, key) && (values == nil || slices.Contains(values, e.Value))
	case e.Section == "branch" && (e.Value == "." || c.hasRemote(e.Value)):
		return true
	case e.Section == "branch" && !strings.Contains(e.Value, ":"):
		return false // git takes a name that is no remote's for a path
	}
	how, path := transportOf(e.Value)
	return how == byNetwork || how == byPath && safePath(path)
}

// inertValues returns the values with which one of inertKeys is inert, or nil for any.
func inertValues(key string) []string {
	switch key {
	case "extensions.refstorage": // "files://DIR" keeps the refs in another repository
		return []string{"files", "reftable"}
	case "remote.*.tagopt":
		return []string{"--tags", "--no-tags"}
	case "extensions.objectformat":
		return []string{"sha1", "sha256"}
	case "core.repositoryformatversion": // a later one may give any key a new meaning
		return []string{"0", "1"}
	}
	return nil
}

func isOperand(s string) bool { return !strings.HasPrefix(s, "-") && !hasControl(s) }

func (c Config) hasRemote(name string) bool { return c.Get("remote."+name+".url") != "" }

// isAddressIn reports whether e says where one of c's remotes is, and so where the user's next push goes.
func (e Entry) isAddressIn(c Config) bool {
	return (e.generic() == "remote.*.url" || e.generic() == "remote.*.pushurl") && c.hasRemote(e.Subsection)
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
	if key := diversion(before, after); key != "" {
		return key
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
