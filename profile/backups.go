package profile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/wellknown"
)

// A knownPath is a store, or a file that mixes secrets with settings, from some directory.
type knownPath struct {
	rest  string
	mixed *wellknown.MixedFile
}

// hideBackups hides the copies of stores, such as ~/.npmrc.bak and ~/.aws.old. It comes after the stores' own rules.
func (b *builder) hideBackups(home homeListing, rarer []string) {
	known := make([]knownPath, 0, 400)
	for _, stores := range [][]string{{".ssh"}, wellknown.Stores, wellknown.RarerStores, rarer, wellknown.CrashingBrowsers} {
		for _, store := range stores {
			known = append(known, knownPath{rest: store})
		}
	}
	for _, t := range wellknown.Transcripts {
		known = append(known, knownPath{rest: t.Dir})
	}
	for _, name := range wellknown.ClaudeStores {
		known = append(known, knownPath{rest: claudeDir + "/" + name})
	}
	for i, f := range wellknown.MixedFiles {
		known = append(known, knownPath{f.Path, &wellknown.MixedFiles[i]})
	}
	home.findBackups(b.Places.Home, known, false)
	for _, dir := range home.dirs {
		if dir.moved {
			home.findBackups(b.inHome(dir.prefix)[1], beneath(known, dir.prefix), false)
		}
	}
}

func beneath(known []knownPath, prefix string) (inside []knownPath) {
	for _, k := range known {
		if rest, ok := strings.CutPrefix(k.rest, prefix); ok {
			inside = append(inside, knownPath{rest, k.mixed})
		}
	}
	return inside
}

// findBackups looks through dir, and those in it that lead to a known path. inBackup says that dir is itself in a copy.
func (h homeListing) findBackups(dir string, known []knownPath, inBackup bool) {
	firsts := make(map[string]bool, len(known))
	for _, k := range known {
		first, _, _ := strings.Cut(k.rest, "/")
		firsts[first] = true
	}
	for _, name := range h.namesAt(dir) {
		if firsts[name] {
			h.treatAs(wellknown.Original{Name: name, IsBackup: true}, fspath.Child(dir, name), known, inBackup)
			continue
		}
		for original := range wellknown.Originals(name) {
			if firsts[original.Name] {
				h.treatAs(original, fspath.Child(dir, name), known, true)
			}
		}
	}
}

// namesAt lists no directory a second time.
func (h homeListing) namesAt(dir string) (names []string) {
	for _, listed := range h.dirs {
		if listed.path == dir && listed.names != nil {
			return slices.Sorted(maps.Keys(listed.names))
		}
	}
	return h.list(dir)
}

// treatAs handles path as the known paths that start with the original's name. Unless isCopy is set, they have their rules already.
func (h homeListing) treatAs(original wellknown.Original, path string, known []knownPath, isCopy bool) {
	at := slices.IndexFunc(known, func(k knownPath) bool { return k.rest == original.Name })
	if at < 0 {
		if original.IsBackup {
			h.findBackups(path, beneath(known, original.Name+"/"), isCopy)
		}
		return
	} else if !isCopy {
		return
	}
	real, links := h.fs.Resolve(path)
	mixed := known[at].mixed
	switch kind := h.fs.Kind(real); {
	case kind == fspath.Absent || !h.rules.Read(real).Allowed() || fspath.Within(real, h.Places.Workspace) || fspath.Within(h.Places.Workspace, real):
	// Beside a directory, a file with any other ending is likely a tool's or a script, such as ~/.kube-ps1.sh.
	case !original.IsBackup && (kind != fspath.File || links != nil || isPassing(path) || mixed == nil && h.fs.Kind(fspath.Child(fspath.Parent(path), original.Name)) != fspath.File):
	case mixed == nil || original.IsBackup && h.holdsSecret(*mixed, real):
		h.hide(path)
	case !original.IsBackup: // it may be in use, as ~/.gitconfig.work is
		h.maskMixedFile(wellknown.MixedFile{Format: mixed.Format}, path, real, links)
	}
}

// holdsSecret counts what is no plain text, such as an archive or an editor's swap file, as holding one.
func (b *builder) holdsSecret(f wellknown.MixedFile, path string) bool {
	data, err := git.ReadFile(path)
	text := string(data)
	return err != nil || strings.Contains(text, "\x00") || f.SignIn && !f.Format.Follows(text) || slices.ContainsFunc(f.Format.Find(text, b.Beside(path)).Secrets, b.Conceals)
}

// isPassing reports whether a file is a lock, or about to replace the original. A rule for it would change the policy for nothing.
func isPassing(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	if !strings.Contains(name, "tmp") && !strings.HasSuffix(name, ".new") {
		return strings.HasSuffix(name, ".lock")
	}
	info, err := inputs.Lstat(path)
	if err == nil && time.Since(info.ModTime()).Abs() >= time.Second {
		return false
	}
	inputs.Unwatchable() // if it stays, the answer changes with no event
	return true
}
