package mount

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/profile"
)

// Hiding is what init needs to keep hidden paths closed while they change outside.
// A mount cannot do that alone: it stands on a file, not on a name, so the kernel
// drops it when the file is replaced. Instead, the read-only directories that hold
// hidden paths show only the entries that init has let through, by mirrors where it
// can mount and by Landlock where it cannot.
type Hiding struct {
	// Rules are the policy's rules about reads.
	Rules []*rules.FileRule
	// Links are those through which a rule names a hidden path, with their targets.
	// Whatever takes the place of one is hidden.
	Links map[string]string
	// Dirs are the read-only directories that hold a hidden path or lead to one. They need not exist.
	Dirs map[string]HidingDir
}

// A HidingDir is one of [Hiding.Dirs].
type HidingDir struct {
	// Names are its hidden entries, present or not.
	Names map[string]bool
	// Awaited are the absent entries that are, or would hold, a credential store which has no rule. None is let through.
	Awaited []string
	// Frozen are the entries that no rule hides, and in whose place the command finds a copy or nothing: see [profile.FrozenFile].
	Frozen []string
	// Arrivals are its [profile.Arrivals].
	Arrivals []string
	// ByGlob is set if only the matches of a glob lead through it.
	ByGlob bool
}

// NewHiding works out the policy's Hiding.
func NewHiding(policy *profile.Policy) Hiding {
	h := Hiding{Links: map[string]string{}, Dirs: map[string]HidingDir{}}
	if policy.Files.Disabled {
		return h
	}
	set, home := policy.Files.Rules, policy.Places.Home
	// Nothing replaces sbx's own directories, and their parents, such as /tmp, are large and busy.
	own := map[string]bool{}
	for _, p := range policy.Files.Points {
		if p.Setup == fsplan.SetupPrivate {
			own[p.Path] = true
		}
	}
	for _, r := range set.All() {
		if r.Key == rules.OtherWorkspaces && fspath.Parent(r.Base) == "/tmp" {
			own[r.Base] = true
		}
	}
	hides := map[profile.Rule]bool{}
	h.Rules = readRules(set)
	for _, r := range set.All() {
		switch {
		case !r.Effect.Hides() || own[r.Base]:
		case len(r.Glob) > 0:
			hides[r.Rule] = true
			h.addDirs(set, r.Base, home, false)
		case set.Access(r.Base) == rules.Hidden:
			hides[r.Rule] = true
			h.addPath(set, r.Base, home, r.Derived)
		}
	}
	for _, r := range set.All() {
		// Each link that a hiding entry crosses has a DenyWrite in that entry's name.
		if r.Effect == rules.DenyWrite && hides[r.Rule] && !own[r.Base] && set.Access(r.Base) != rules.Hidden {
			h.Links[r.Base], _ = os.Readlink(r.Base) // if it has just gone, no link has that target
			h.addPath(set, r.Base, home, false)
		}
	}
	for _, a := range policy.Credentials.Defaults.Awaited {
		h.addDirs(set, a.Dir, home, false)
		if dir, ok := h.Dirs[a.Dir]; ok {
			for _, store := range a.Stores {
				first, _, _ := strings.Cut(store, "/")
				dir.Awaited = append(dir.Awaited, first)
			}
			h.Dirs[a.Dir] = dir
		}
	}
	for _, p := range policy.Files.Points {
		if p.Access == rules.Hidden && p.Outer == rules.ReadOnly && !own[p.Path] && p.Path != "/" {
			h.addPath(set, p.Path, home, true)
		}
	}
	h.addFrozen(policy)
	return h
}

// addFrozen comes last.
func (h Hiding) addFrozen(policy *profile.Policy) {
	for path := range policy.Files.Frozen {
		h.addSettingsDir(policy, fspath.Parent(path))
	}
	for path := range policy.Files.Arrivals {
		h.addSettingsDir(policy, path)
	}
	for path := range policy.Files.Frozen {
		parent, name := split(path)
		if dir, ok := h.Dirs[parent]; ok {
			if isDotfile(path, policy.Places.Home) { // elsewhere a file that is named after it is an ordinary one
				dir.Names[name] = true
			}
			dir.Frozen = append(dir.Frozen, name)
			h.Dirs[parent] = dir
		}
	}
	for path, patterns := range policy.Files.Arrivals {
		if dir, ok := h.Dirs[path]; ok {
			dir.Arrivals = patterns
			h.Dirs[path] = dir
		}
	}
}

// addSettingsDir leaves out the parents of one among the user's other work, as ~/src/dotfiles is: each project beside it would need a mount.
func (h Hiding) addSettingsDir(policy *profile.Policy, dir string) {
	const mayWrite = 2
	set, home := policy.Files.Rules, policy.Places.Home
	if dir == home || isDotfile(dir, home) {
		h.addDirs(set, dir, home, false)
		return
	} else if dir == "/nix/store" || dir == "/gnu/store" { // which are huge, and whose files never change
		return
	}
	top := dir
	for top != "/" && !fspath.Exists(top) {
		top = fspath.Parent(top)
	}
	if _, has := h.Dirs[top]; has || top == dir && syscall.Access(dir, mayWrite) == nil {
		h.addDirs(set, dir, top, false)
	}
}

func isDotfile(path, home string) bool { return strings.HasPrefix(path, fspath.Child(home, ".")) }

// expects reports whether a file at path would be one of d's Arrivals, which the rules have not opened.
func (d HidingDir) expects(path string, set *rules.RuleSet) bool {
	_, name := split(path)
	return slices.ContainsFunc(d.Arrivals, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name) // a link's name need not be a valid pattern
		return matches || pattern == name
	}) && set.MayShowCopy(path)
}

func readRules(set *rules.RuleSet) (about []*rules.FileRule) {
	for _, r := range set.All() {
		if r.Effect.Hides() || r.Effect == rules.GrantRead {
			about = append(about, Bare(r))
		}
	}
	return about
}

func (h Hiding) addPath(set *rules.RuleSet, path, home string, byGlob bool) {
	parent, name := split(path)
	h.addDirs(set, parent, home, byGlob)
	if dir, ok := h.Dirs[parent]; ok {
		dir.Names[name] = true
	}
}

// addDirs adds dir and its parents: up to home if it is in there, and otherwise up to the first that exists.
func (h Hiding) addDirs(set *rules.RuleSet, dir, home string, byGlob bool) {
	for ; dir != "/" && !isKernels(dir); dir = fspath.Parent(dir) {
		known, ok := h.Dirs[dir]
		if ok && (byGlob || !known.ByGlob) || set.Access(dir) != rules.ReadOnly || set.Removable(dir) {
			return
		}
		if !ok {
			known.Names = map[string]bool{}
		}
		known.ByGlob = byGlob
		h.Dirs[dir] = known
		if dir == home {
			return
		}
		if !fspath.Within(dir, home) {
			if _, err := os.Lstat(dir); err == nil {
				return
			}
		}
	}
}

// WithParents returns the Dirs, and the directories that lead to them from top.
func (h Hiding) WithParents(top string) map[string]bool {
	all := make(map[string]bool, len(h.Dirs))
	for dir := range h.Dirs {
		for all[dir] = true; dir != top && fspath.Within(dir, top); all[dir] = true {
			dir = fspath.Parent(dir)
		}
	}
	return all
}

// HoldsRepository reports whether one of the Dirs is a git checkout, as a home directory may be, or is in one.
// Its mirror is a file system of its own, at which git's search from a subdirectory would stop.
func (h Hiding) HoldsRepository(policy *profile.Policy) bool {
	for dir := range h.WithParents("/") {
		if policy.WasAbsent(dir) {
			continue
		}
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			return true
		}
	}
	return false
}

func isKernels(path string) bool {
	return fspath.Within(path, "/dev") || fspath.Within(path, "/proc") || fspath.Within(path, "/sys")
}

// split returns the directory and the name of a clean, absolute path.
func split(path string) (dir, name string) {
	return fspath.Parent(path), path[strings.LastIndexByte(path, '/')+1:]
}

// Bare returns r without the text that only explains it.
func Bare(r *rules.FileRule) *rules.FileRule {
	copied := *r
	copied.Rule = profile.Rule{Origin: profile.Origin{Scope: r.Scope}}
	return &copied
}

// Letting an entry through costs a mount or a Landlock rule at each start, so their number is
// bounded. A directory past the bound is left whole, and the watcher hides what changes in it.
const (
	maxEntries     = 5000 // in one directory
	maxGlobEntries = 500  // in all the directories that are ByGlob
)

// An allowance counts the entries that have been let through in directories that are ByGlob.
type allowance int

// take reports whether a directory with that many ordinary entries is within the bounds.
func (a *allowance) take(dir HidingDir, entries int) bool {
	if !dir.ByGlob {
		return entries <= maxEntries
	}
	if int(*a)+entries > maxGlobEntries {
		return false
	}
	*a += allowance(entries)
	return true
}

// namedAfterHidden reports whether name is that of a hidden entry with something added, as
// programs name a file's next version or its backup: ".netrc.tmp", ".netrc~", "config.json123".
func (d HidingDir) namedAfterHidden(name string) bool {
	for _, prefix := range []string{"", ".", "#", ".#"} {
		rest, ok := strings.CutPrefix(name, prefix)
		for end := 1; ok && end < len(rest); end++ {
			if c := rest[end] | 0x20; (c < 'a' || c > 'z') && d.Names[rest[:end]] {
				return true
			}
		}
	}
	return false
}

// How long a new entry that may be about to be renamed onto a hidden path is kept from the command.
const (
	// draftTime is for one that appears during the run.
	draftTime = time.Second
	// draftTimeAtStart is shorter, since the start waits for it.
	draftTimeAtStart = 100 * time.Millisecond
)

// looksTemporary reports whether a file has the mode that mkstemp gives, or a name that says as much.
func looksTemporary(name string, mode uint16) bool {
	name = strings.ToLower(name)
	return mode&0o044 == 0 || strings.Contains(name, "tmp") || strings.Contains(name, "temp") || strings.HasSuffix(name, ".new")
}
