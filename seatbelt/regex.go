package seatbelt

import (
	"strings"
	"unicode"

	"sbx/internal/rules"
)

// A reach says which way a regular expression errs. Seatbelt compares bytes,
// while a Mac's volumes mostly ignore letter case and Unicode normalisation.
type reach bool

const (
	// narrow matches a name only as it is written, for what opens.
	narrow reach = false
	// wide matches every spelling that could be the same file, for what closes.
	wide reach = true
)

// The pieces avoid ".", counted repeats and anything but ASCII in a class, on which dialects differ.
const (
	oneLevel  = "/[^/]+"
	anyLevels = "(" + oneLevel + ")*"
	beneath   = "(/|$)"
	// otherBytes is at least one character that is not printable ASCII.
	otherBytes = "[^ -~]+"
)

// regex returns the expression for the paths that p matches, followed by tail.
func regex(p rules.Pattern, r reach, tail string) string {
	rest := ""
	for _, component := range p.Glob {
		if component == "**" {
			rest += anyLevels
		} else {
			rest += "/" + globRegex(component, r)
		}
	}
	names := strings.Split(strings.TrimSuffix(p.Base, "/"), "/")
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = spellings(name, r)
	}
	if len(p.Glob) == 0 {
		names = names[:len(names)-1] // the last name may not exist yet, so it must stay wide
	}
	// The top of a long path is matched as the kernel spells it, to save room.
	for i := 0; ; i++ {
		expr := "^" + strings.Join(parts, "/") + rest + tail
		if len(expr) <= maxString || i == len(names) {
			return expr
		}
		parts[i] = escape(names[i])
	}
}

func escape(s string) string {
	var b strings.Builder
	for i := range len(s) {
		if strings.IndexByte(`\.+*?()|[]{}^$`, s[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

func either(choices []string) string {
	if len(choices) == 1 {
		return choices[0]
	}
	return "(" + strings.Join(choices, "|") + ")"
}

// globRegex returns the expression for one component of a glob.
func globRegex(component string, r reach) string {
	if !rules.IsGlob(component) {
		return spellings(component, r)
	} else if strings.Trim(component, "*") == "" {
		return oneLevel[1:]
	}
	var b strings.Builder
	for rest := component; rest != ""; {
		n := 1
		switch rest[0] {
		case '*':
			b.WriteString("[^/]*")
		case '?':
			b.WriteString(either(withOthers([]string{"[ -.0-~]"}, r)))
		case '[':
			n = strings.IndexByte(rest, ']') + 1
			b.WriteString(classRegex(rest[:n], r))
		default:
			n = strings.IndexAny(rest+"*", "*?[")
			b.WriteString(spellings(rest[:n], r))
		}
		rest = rest[n:]
	}
	if strings.Contains(component, "[") {
		return either([]string{b.String(), spellings(component, r)}) // "[id]" is also a name
	}
	return b.String()
}

func withOthers(choices []string, r reach) []string {
	if r == wide {
		return append(choices, otherBytes)
	}
	return choices
}

// classRegex asks the Policy's own matcher which characters a class holds.
func classRegex(class string, r reach) string {
	negated := class[1] == '!' || class[1] == '^'
	pattern := rules.Pattern{Base: "/", Glob: []string{class}}
	holds := func(c rune) bool {
		return pattern.Covers("/"+string(c)) || r == wide && !negated &&
			(pattern.Covers("/"+string(unicode.ToLower(c))) || pattern.Covers("/"+string(unicode.ToUpper(c))))
	}
	plain := func(c rune) bool { return c <= '~' && !strings.ContainsRune(`-[\]^`, c) && holds(c) }
	var ranges string
	var choices []string
	for c := ' '; c <= '~'; c++ {
		switch first := c; {
		case plain(c):
			for plain(c + 1) {
				c++
			}
			ranges += string(first)
			if c > first {
				ranges += "-" + string(c)
			}
		case holds(c):
			choices = append(choices, escape(string(c)))
		}
	}
	if ranges != "" {
		choices = append(choices, "["+ranges+"]")
	}
	others := negated
	for _, c := range class {
		if c < ' ' || c > '~' {
			others = true
			if holds(c) {
				choices = append(choices, spellings(string(c), r))
			}
		}
	}
	if others {
		choices = withOthers(choices, r)
	}
	if len(choices) == 0 {
		return "//" // which no real path holds
	}
	return either(choices)
}
