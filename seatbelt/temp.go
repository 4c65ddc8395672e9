package seatbelt

import (
	"sbx/internal/rules"
	"sbx/profile"
)

// Apple's mktemp, xcrun, compilers and Foundation ignore $TMPDIR, and ask confstr for the user's
// directories under /var/folders. Those must stay closed: xcrun's cache there, xcrun_db, says which
// program "git" or "cc" is. This variable has confstr make and return a subdirectory of each instead.
const userDirsVariable = "DIRHELPER_USER_DIR_SUFFIX"

const userDirsPrefix = "sbx-workspace-"

func userDirsSuffix(policy *profile.Policy) string {
	return userDirsPrefix + policy.Places.WorkspaceID()
}

// userDirRules open the workspace's own subdirectories, and hide those of other workspaces.
func userDirRules(policy *profile.Policy) []*rules.FileRule {
	if policy.Files.Disabled {
		return nil
	}
	rule := func(effect rules.Effect, why, name string) *rules.FileRule {
		// T is for temporary files, C for caches, and 0 for other data.
		pattern := rules.Pattern{Base: "/private/var/folders", Glob: []string{"*", "*", "[TC0]", name}}
		return &rules.FileRule{Effect: effect, PathRule: rules.PathRule{Rule: rules.Builtin(why, ""), Pattern: pattern}}
	}
	const own = "the workspace's own directories from confstr"
	return []*rules.FileRule{
		rule(rules.GrantWrite, own, userDirsSuffix(policy)),
		rule(rules.GrantRead, own, userDirsSuffix(policy)),
		rule(rules.HideStore, "another workspace's directories from confstr", userDirsPrefix+"*"),
	}
}

// hereDocuments serves macOS's bash 3.2, which ignores $TMPDIR too. It writes a here-document to the first of
// /var/tmp, /tmp and "." that seems writable. Outside that is /var/tmp, so /tmp holds none that a command could rewrite.
func (w *writer) hereDocuments() {
	if d := w.policy.CheckWrite("/tmp/sh-thd-1"); d.Allowed() || d.Rule.Scope != profile.ScopeBuiltin {
		return
	}
	w.allow("bash 3.2 asks whether it may write to /tmp; this makes no file", "file-write-data", allOf(isDirectory, named("literal", "/private/tmp")))
	w.allow("bash 3.2's here-documents", "file-write*", named("regex", "^/private/tmp/sh-thd-[0-9]+$"))
}
