package git

import (
	"maps"
	"slices"
	"strings"
)

// HeadBranch returns the ref that the content of a HEAD file names, or "" if it is detached.
func HeadBranch(head []byte) string {
	if ref, ok := strings.CutPrefix(string(head), "ref:"); ok {
		return strings.TrimSpace(ref)
	}
	return ""
}

// PackedRefs maps the names in a packed-refs file to their objects.
type PackedRefs map[string]string

// ParsePackedRefs drops the lines that say what tags point at, which git can work out.
func ParsePackedRefs(data []byte) PackedRefs {
	refs := PackedRefs{}
	for line := range strings.Lines(string(data)) {
		if object, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " "); ok && object != "#" {
			refs[name] = object
		}
	}
	return refs
}

// Bytes writes the refs in git's syntax.
func (p PackedRefs) Bytes() []byte {
	data := []byte("# pack-refs with: sorted \n")
	for _, name := range slices.Sorted(maps.Keys(p)) {
		data = append(data, p[name]+" "+name+"\n"...)
	}
	return data
}

// ReflogAdded returns the messages of the entries that a reflog has gained.
func ReflogAdded(before, after []byte) (messages []string) {
	known := map[string]bool{}
	for line := range strings.Lines(string(before)) {
		known[line] = true
	}
	for line := range strings.Lines(string(after)) {
		if _, message, _ := strings.Cut(line, "\t"); !known[line] {
			messages = append(messages, strings.TrimSuffix(message, "\n"))
		}
	}
	return messages
}
