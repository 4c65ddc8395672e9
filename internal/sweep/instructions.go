package sweep

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/layer"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/profile"
)

// Instructions undoes the [Disclosure]s that the commands of one sandbox make, and leaves the user's.
//
// To search the project around each command would take too long. So it follows the instructions at the top and those that
// the last search found. There is a search at each prompt, and after a command that may have made or moved any.
type Instructions struct {
	// began is when own was noted, or zero.
	began time.Time
	own   []Disclosure
	// quiet says that when they were last followed, none led to where a command can write unannounced.
	quiet bool
}

// Start comes before each command. announces says that there will be a call of Changing before it changes the project.
func (in *Instructions) Start(policy *profile.Policy, announces bool) {
	if !announces || !in.quiet {
		in.Changing(policy)
	}
}

// Changing notes what is the user's, unless a command may have changed that already.
func (in *Instructions) Changing(policy *profile.Policy) {
	if in.began.IsZero() {
		in.began, in.own = time.Now(), Loader{Policy: policy}.Load(knownInstructions(policy)...).Disclosures
	}
}

// Idle comes after the Sweep that follows the last command.
func (in *Instructions) Idle() { in.began, in.own = time.Time{}, nil }

// Sweep undoes what commands have done since that time. search says that they may have made or moved instructions, or links,
// and moved that they may have moved a directory.
func (in *Instructions) Sweep(policy *profile.Policy, since time.Time, search, moved bool) []profile.Notice {
	if in.began.IsZero() && !search {
		return nil
	} else if !in.began.IsZero() && in.began.Before(since) {
		since = in.began
	}
	return in.sweep(Loader{Policy: policy, since: since}, search, moved)
}

// Instructions does that sweep from inside a sandbox, whose launcher has been killed.
func (j Job) Instructions(set *rules.RuleSet, since time.Time) {
	policy := &profile.Policy{Files: profile.Files{Rules: set}, Places: profile.Places{Home: j.Home}}
	new(Instructions).sweep(Loader{Policy: policy, inside: true, since: since}, true, true)
}

func (in *Instructions) sweep(loader Loader, search, moved bool) []profile.Notice {
	policy := loader.Policy
	var files []string
	if search {
		var opened []*nofollow.Dir
		files, opened = searchOpening(policy)
		for _, dir := range opened {
			defer dir.Close()
		}
		files = remember(policy, files)
	} else {
		files = knownInstructions(policy)
	}
	// One way to a file can hide another, and so can one import.
	var s sweeper
	for range maxRounds {
		loading := loader.Load(files...)
		in.quiet = !slices.ContainsFunc(slices.Collect(maps.Keys(loading.Paths)), func(path string) bool { return isScratch(policy, path) })
		cuts := map[string][]int{}
		for _, d := range loading.Disclosures {
			if h, ok := lastNew(d.hops, policy.Files.Rules, loader.since, moved); ok && !slices.ContainsFunc(in.own, d.Same) {
				cuts[h.path] = append(cuts[h.path], h.at)
			}
		}
		changed := false
		for _, path := range slices.Sorted(maps.Keys(cuts)) {
			changed = s.cut(path, cuts[path]) || changed
		}
		if !changed {
			break
		}
	}
	return s.notices
}

// maxRounds ends a contest with a command that is still running. The next sweep goes on.
const maxRounds = 100

func isScratch(policy *profile.Policy, path string) bool {
	places := policy.Places
	return places.State != "" && slices.ContainsFunc([]string{"/dev/shm", places.Temp, places.Cache, layer.DirOf(places).Path}, func(dir string) bool { return fspath.Within(path, dir) })
}

// lastNew returns the last hop that a command may have changed since that time or, failing that, moved along with a directory.
// A directory's time does not tell its move from a write in it, so it counts only if mayHaveMoved.
func lastNew(hops []hop, set *rules.RuleSet, since time.Time, mayHaveMoved bool) (hop, bool) {
	for _, moved := range slices.Compact([]bool{false, mayHaveMoved}) {
		for _, h := range slices.Backward(hops) {
			if h.at != aLink && set.Access(h.path) != rules.Writable {
				continue
			}
			for path := h.path; set.Granted(fspath.Parent(path)) && path != "/" && (moved || path == h.path); path = fspath.Parent(path) {
				if changedSince(path, since) {
					return h, true
				}
			}
		}
	}
	return hop{}, false
}

func changedSince(path string, since time.Time) bool {
	var st unix.Stat_t
	return unix.Lstat(path, &st) == nil && !fspath.SurelyBefore(time.Unix(st.Ctim.Unix()), since)
}

// cut takes a link away. In place of a file it leaves a copy with a space after the "@" at each offset.
func (s *sweeper) cut(path string, offsets []int) bool {
	const why = "an agent would load its instructions through it, from a file that commands cannot read"
	if offsets[0] == aLink && rules.IsInstruction(fspath.Parent(path)) { // in such a directory, it would under any name
		return s.removeLink(at(path), why)
	} else if offsets[0] == aLink {
		return s.moveAside(at(path), why)
	}
	const spaced = why + `; the copy in its place has a space after that import's "@"`
	text := ReadText(path)
	if slices.Contains(offsets, anywhere) {
		return s.replace(at(path), []byte(strings.ReplaceAll(text, "@", "@ ")), spaced)
	}
	var harmless []byte
	done := 0
	for _, offset := range slices.Compact(slices.Sorted(slices.Values(offsets))) {
		if offset >= len(text) || text[offset] != '@' {
			return true // it has changed again
		}
		harmless, done = append(append(harmless, text[done:offset+1]...), ' '), offset+1
	}
	return s.replace(at(path), append(harmless, text[done:]...), spaced)
}

// searchOpening finds the instructions. A command may have closed a directory to hide some, so each is opened until the caller closes it.
func searchOpening(policy *profile.Policy) (files []string, opened []*nofollow.Dir) {
	for tried, before := map[string]bool{}, -1; before < len(opened); {
		var closed []string
		files, closed = policy.FindInstructions()
		before = len(opened)
		for _, path := range closed {
			if tried[path] || !policy.Files.Rules.Granted(path) {
				continue
			}
			tried[path] = true
			if dir, err := at(path).lend(nofollow.Read); err == nil {
				opened = append(opened, dir)
			}
		}
	}
	return files, opened
}

// SearchInstructions returns all that an agent may load for the project, and remembers them for the sweeps.
func SearchInstructions(policy *profile.Policy) []string {
	files, _ := policy.FindInstructions()
	return remember(policy, files)
}

// InstructionsIn returns the paths that instructions would have in a directory.
func InstructionsIn(dir string) (paths []string) {
	for _, name := range rules.Instructions {
		paths = append(paths, fspath.Child(dir, name))
	}
	return paths
}

func listPath(policy *profile.Policy) string {
	return filepath.Join(policy.Places.State, "instructions", "1", profile.PathID(policy.Places.Workspace))
}

func remembered(policy *profile.Policy) []string {
	data, _ := os.ReadFile(listPath(policy)) // most projects have none but at the top
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}

func topInstructions(policy *profile.Policy) (files []string) {
	for _, dir := range policy.ProjectDirs() {
		files = append(files, InstructionsIn(dir)...)
	}
	return files
}

func knownInstructions(policy *profile.Policy) []string {
	return append(topInstructions(policy), remembered(policy)...)
}

// remember keeps what a search has found, with the instructions above the project, which may import its files. It returns all that are known.
func remember(policy *profile.Policy, found []string) []string {
	top := topInstructions(policy)
	found = slices.DeleteFunc(found, func(path string) bool {
		return strings.HasSuffix(path, Suffix) && (fspath.Resolver{}).Kind(path) == fspath.File || slices.Contains(top, path)
	})
	if policy.Places.State == "" {
		return append(top, found...)
	}
	old, dirs := remembered(policy), policy.ProjectDirs()
	// Another sandbox of the workspace may have other directories.
	others := slices.DeleteFunc(slices.Clone(old), func(path string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return fspath.Within(path, dir) })
	})
	for dir := policy.Places.Workspace; dir != "/"; {
		dir = fspath.Parent(dir)
		others = append(others, InstructionsIn(dir)...)
	}
	found = append(found, slices.DeleteFunc(others, func(path string) bool { return !fspath.Exists(path) })...)
	slices.Sort(found)
	if found = slices.Compact(found); !slices.Equal(found, old) && os.MkdirAll(filepath.Dir(listPath(policy)), 0o700) == nil {
		_ = jsonfile.WriteAtomic(listPath(policy), []byte(strings.Join(found, "\x00"))) // no command starts if the state cannot be written
	}
	return append(top, found...)
}
