package shell

import "strings"

// escape returns the glob that matches only s, also between brackets.
func escape(s string) string {
	var b strings.Builder
	for i := range len(s) {
		if strings.IndexByte(`\*?[]!^-`, s[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

// Unescape returns the name that a glob spells, and whether it has a wildcard.
func Unescape(pattern string) (name string, glob bool) { return unescape(pattern, false) }

// unescape drops the backslashes that quote, and looks for wildcards.
func unescape(s string, quoted bool) (value string, glob bool) {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s) && (!quoted || strings.IndexByte("$`\"\\", s[i+1]) >= 0):
			i++
		case quoted:
		case c == '*' || c == '?' || c == '[':
			glob = true
		}
		b.WriteByte(s[i])
	}
	return b.String(), glob
}

// bareSlashes drops the backslash before a slash, so that a glob can be cut at each.
func bareSlashes(pattern string) string {
	if !strings.Contains(pattern, `\/`) {
		return pattern
	}
	return strings.NewReplacer(`\\`, `\\`, `\/`, "/").Replace(pattern)
}

// unquoted returns w as a bare $name expands it: its wildcards count, however they were quoted.
func (w Word) unquoted() Word {
	if _, glob := Unescape(w.Least); glob {
		w.Glob, w.Pattern, w.LeastPattern = true, bareSlashes(w.Value), bareSlashes(w.Least)
	}
	return w
}
