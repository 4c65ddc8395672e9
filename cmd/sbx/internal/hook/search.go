package hook

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/permit"
	"sbx/internal/text"
	"sbx/profile"
)

// A grepFilter is the parameter with which an agent's Grep picks files.
type grepFilter struct {
	tool, param string
	// takes is how many globs it can be given, by which ripgrep leaves files out.
	takes globCount
}

type globCount int

const (
	// noGlobs is for an agent that may search with other programs, or cannot be given another input.
	noGlobs globCount = iota
	oneGlob
	manyGlobs
)

// grepFilters has those that have been tried with the real agent, by its name.
var grepFilters = map[string]grepFilter{
	Claude:     {"Grep", "glob", manyGlobs},
	"copilot":  {"Grep", "glob", oneGlob},
	"opencode": {"grep", "include", oneGlob},
	"pi":       {"grep", "glob", oneGlob},
	"gemini":   {"grep_search", "include_pattern", noGlobs},
	"qwen":     {"grep_search", "glob", noGlobs},
}

// fitGrep tells the judge how a search can be kept from hidden files: by its own filter, or by one that the hook gives it.
func (h *Hook) fitGrep(judge *permit.Judge, e *Event) {
	filter, known := grepFilters[h.Agent.Name]
	if !known || e.Tool != filter.tool {
		return
	}
	if h.Agent.script == nil { // otherwise the plugin changes the input itself
		files, err := h.Agent.settings(judge.Policy, h.Env)
		if err != nil || len(h.rivals(slices.Concat(files, h.otherSources(judge.Policy.Places)), e.Tool)) > 0 { // another hook could undo it
			return
		}
	}
	given := e.Input.Text(filter.param)
	judge.NarrowsGrep = filter.takes == manyGlobs || filter.takes == oneGlob && given == ""
	if endings := endingsOf(given); !judge.NarrowsGrep && endings != nil {
		judge.Skips = func(path string) bool { return !hasEnding(path, judge.Policy.Places, endings) }
	}
}

// endingsOf returns how all that a glob matches must end, in any tool's dialect, or nil if that is not plain.
func endingsOf(glob string) (endings []string) {
	stem, choices := strings.ToLower(glob), ""
	if inner, braced := strings.CutSuffix(stem, "}"); braced {
		stem, choices, _ = strings.Cut(inner, "{")
	}
	isPlain := func(s, others string) bool {
		return !strings.ContainsFunc(s, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("._-"+others, r)
		})
	}
	if !isPlain(stem, "*/") || !isPlain(choices, ",") {
		return nil
	}
	for choice := range strings.SplitSeq(choices, ",") {
		ending := stem[strings.LastIndexAny(stem, "*/")+1:] + choice
		if strings.Trim(ending, ".") == "" {
			return nil
		}
		endings = append(endings, ending)
	}
	return endings
}

// hasEnding reports whether a name on the way to path, or beneath it, may have one of the endings. To git, a directory's stands for all in it.
func hasEnding(path string, places profile.Places, endings []string) (has bool) {
	ends := func(name string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(strings.ToLower(name), ending) })
	}
	has, left := slices.ContainsFunc(strings.Split(strings.TrimPrefix(path, places.Workspace+"/"), "/"), ends), 2000
	_ = filepath.WalkDir(path, func(_ string, e fs.DirEntry, err error) error { // has takes the error
		if left--; has || err != nil || left < 0 || ends(e.Name()) {
			has = true
			return fs.SkipAll
		}
		return nil
	})
	return has
}

// withoutHidden adds the globs to a Grep as exclusions. They come last, where ripgrep lets them win.
func (h *Hook) withoutHidden(e *Event, o outcome, globs []string) outcome {
	const named = 10
	if filter := grepFilters[h.Agent.Name]; filter.takes == manyGlobs {
		o.input = e.Input.With(filter.param, strings.TrimSpace(e.Input.Text(filter.param)+" !"+strings.Join(globs, " !")))
	} else {
		o.input = e.Input.With(filter.param, "!{"+strings.Join(globs, ",")+"}")
	}
	list := strings.Join(globs[:min(len(globs), named)], ", ")
	if len(globs) > named {
		list += " and more"
	}
	o.note = text.Escape("sbx: the settings hide some files, so this search leaves out " + list)
	return o
}
