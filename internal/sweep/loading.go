package sweep

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/profile"
)

// An agent loads its instructions by itself, outside the sandbox, and sends them to the model. A command may edit
// them, but a link in their place, or an "@name" in their text, would have the agent read what the command cannot.

// A hop is a link, or a file that imports another.
type hop struct {
	path string
	// at is the offset of the import's "@", or one of the following.
	at int
}

const (
	aLink = -1
	// anywhere is in a file that has too many names to try them all.
	anywhere = -2
)

// A Disclosure is a way from an agent's instructions to something that commands cannot read.
type Disclosure struct {
	// From is the file that imports Target, or else the instructions that are a link to it.
	From, Target string
	hops         []hop
}

// Same reports whether the two have the same last step.
func (d Disclosure) Same(other Disclosure) bool {
	return d.From == other.From && d.Target == other.Target
}

// LastWritable returns the last link or importing file on the way that a command can change, or "".
func (d Disclosure) LastWritable(set *rules.RuleSet) string {
	for _, h := range slices.Backward(d.hops) {
		if set.Access(h.path) == rules.Writable {
			return h.path
		}
	}
	return ""
}

// A Loading is what an agent may load from some instructions.
type Loading struct {
	// Paths has the real path of each file, even if there is none yet.
	Paths       map[string]bool
	Disclosures []Disclosure
}

// A Loader follows instructions as an agent may.
type Loader struct {
	Policy *profile.Policy
	// Edited has texts that stand in for those of files, by their real paths.
	Edited map[string]string
	// Base, if set, is a further directory that imports start from.
	Base string
	// inside says that it runs in the sandbox, where a hidden file seems not to exist.
	inside bool
	// since, if set, is when commands may have begun to change files.
	since time.Time
}

const (
	// maxDepth is more than any agent's.
	maxDepth = 8
	// maxText is more than a model's API takes.
	maxText = 32 << 20
	// maxNames bounds the bytes of the names that are tried for one file. A word with many marks in it gives very many.
	maxNames = 1 << 20
)

// A step is a file to load or, if it has a glob, a directory to load from.
type step struct {
	path, from string
	hops       []hop
	depth      int
	glob       glob
}

// Load follows the files, which need not exist.
func (l Loader) Load(files ...string) Loading {
	var queue []step
	for _, path := range files {
		queue = append(queue, step{path: path, from: path})
	}
	found, fs, seen := Loading{Paths: map[string]bool{}}, fspath.Resolver{}, map[[2]string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		target, links := fs.Resolve(s.path)
		found.Paths[target] = true
		text, edited := l.Edited[target]
		kind := fs.Kind(target)
		// A name that leads nowhere is mostly a package's or a person's, but a ".env" may come later.
		if kind == fspath.Absent && !edited && links == nil && !l.inside && (s.depth == 0 || !strings.HasPrefix(filepath.Base(target), ".")) {
			continue
		} else if s.depth > 0 && (kind == fspath.Dir && s.glob.parts == nil || kind == fspath.File && s.glob.parts != nil) {
			continue
		}
		for _, link := range links {
			s.hops = append(slices.Clip(s.hops), hop{link, aLink})
		}
		if s.hops != nil && l.isHidden(s.path, target, links) {
			found.Disclosures = append(found.Disclosures, Disclosure{s.from, target, s.hops})
			continue
		} else if s.glob.parts != nil {
			if key := [2]string{s.from, s.glob.in(target).String() + "/"}; kind == fspath.Dir && !seen[key] {
				seen[key] = true
				queue = append(queue, l.expand(s, target, &found)...)
			}
			continue
		} else if s.depth == maxDepth || kind != fspath.File && !edited {
			continue
		} else if !edited {
			text = ReadText(target)
		}
		tried := 0
		for at, name := range mentions(text) {
			if tried += len(name); tried > maxNames {
				found.Disclosures = append(found.Disclosures, Disclosure{target, "perhaps any file", append(slices.Clip(s.hops), hop{target, anywhere})})
				break
			}
			// Agents differ in whether they start from a link or from its file.
			for _, dir := range []string{fspath.Parent(s.path), fspath.Parent(target), l.Base} {
				if dir == "" {
					continue
				}
				add := func(path string, g glob) {
					queue = append(queue, step{path, target, append(slices.Clip(s.hops), hop{target, at}), s.depth + 1, g})
				}
				addFile := func(name string) {
					path := fspath.Absolute(dir, fspath.ExpandHome(name, l.Policy.Places.Home))
					if key := [2]string{target, path}; !seen[key] {
						seen[key] = true
						add(path, glob{})
					}
				}
				addFile(name)
				for _, choice := range choices(name) {
					addFile(choice)
					if base, g := globOf(choice, strings.TrimPrefix(text[at+1:], name), dir, l.Policy.Places.Home); g.parts != nil {
						add(base, g)
					}
				}
			}
		}
	}
	return found
}

// isHidden counts the kernel's files too, since they show each reader its own secrets.
func (l Loader) isHidden(path, target string, links []string) bool {
	inProc := func(path string) bool { return fspath.Within(path, "/proc") }
	return target != "/dev/null" && (inProc(target) || fspath.Within(target, "/dev") || slices.ContainsFunc(links, inProc) || !l.Policy.CheckRead(path).Allowed())
}

// ReadText returns what an agent could load from a file, which is nothing unless that is a regular one.
func ReadText(path string) string {
	f, err := fspath.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return ""
	}
	defer f.Close()
	var text strings.Builder
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= maxText {
		text.Grow(int(info.Size()))
		if n, err := io.Copy(&text, io.LimitReader(f, maxText+1)); err != nil || n > maxText {
			return ""
		}
	}
	return text.String()
}
