package permrule

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/rules"
)

// An Anchor is the directory that a rule's path starts from.
type Anchor uint8

// The anchors, with their spellings.
const (
	Current Anchor = iota // "x" and "./x": the working directory
	Source                // "/x": the directory of the settings that hold the rule
	Home                  // "~/x"
	Root                  // "//x"
)

// A Path is the content of a Read or Edit rule, translated from gitignore's
// syntax into a glob under an anchor.
type Path struct {
	Anchor Anchor
	// Glob is relative, and has "*", "?", "[..]" and "**" but no escapes.
	Glob string
	// AnyDepth says that Glob may also start in any directory below Anchor.
	AnyDepth bool
	// Negated is a leading "!" in a deny or ask list.
	Negated bool
	// Escapes says that Glob has "..", which gitignore cannot match. Such a rule
	// approves nothing, and as a deny or ask it guards the path as written.
	Escapes bool
}

// Path translates the rule's content, as an entry of list.
func (r Rule) Path(list List) Path {
	var p Path
	s := strings.TrimSpace(r.Content)
	if list != Allow {
		s, p.Negated = strings.CutPrefix(s, "!")
	}
	switch {
	case strings.HasPrefix(s, "//"):
		p.Anchor = Root
	case strings.HasPrefix(s, "/"):
		p.Anchor = Source
	case s == "~" || strings.HasPrefix(s, "~/"):
		p.Anchor, s = Home, s[1:]
	}
	parts := slices.DeleteFunc(strings.Split(unescape(s), "/"), func(part string) bool { return part == "" || part == "." })
	p.Glob = strings.Join(parts, "/")
	p.Escapes = slices.Contains(parts, "..")
	if p.Anchor != Current || p.Escapes || len(parts) == 0 {
		return p
	}
	switch {
	case parts[0] == "**" && len(parts) > 1:
		p.AnyDepth, p.Glob = true, strings.Join(parts[1:], "/")
	case list == Allow:
		p.AnyDepth = len(parts) == 1 && !strings.HasPrefix(s, "./")
	default:
		// Whether "./name" reaches deeper is not documented, so it does.
		p.AnyDepth = len(parts) == 1 || len(parts) == 2 && parts[1] == "**"
	}
	return p
}

// unescape turns gitignore's backslashes into classes of one character.
func unescape(s string) string {
	var b strings.Builder
	for {
		before, after, _ := strings.Cut(s, `\`)
		if after == "" {
			return b.String() + s
		}
		b.WriteString(before)
		if strings.Contains("*?[", after[:1]) {
			b.WriteString("[" + after[:1] + "]")
		} else {
			b.WriteString(after[:1])
		}
		s = after[1:]
	}
}

// Compile anchors the path, given the directory that each Anchor stands for. top is Glob directly
// under that directory, and deep is Glob at any depth beneath it. Neither keeps a closing "/**".
func (p Path) Compile(anchors [4]string) (top, deep rules.Pattern) {
	top, err := rules.ParsePattern("./"+p.Glob, anchors[p.Anchor], "")
	if err != nil { // ".." follows a wildcard
		top = rules.Pattern{Base: filepath.Join(anchors[p.Anchor], p.Glob)}
	}
	deep, _ = rules.ParsePattern("**/"+p.Glob, anchors[p.Anchor], "") // with AnyDepth there is no ".."
	return top, deep
}
