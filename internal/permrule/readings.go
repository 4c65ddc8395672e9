package permrule

import "strings"

// Commands returns the patterns that a Bash rule in a deny or ask list stands for: its own,
// and then those that its author may have meant, but which Claude Code would not match.
func (r Rule) Commands() []string {
	patterns := []string{r.Content}
	content := AsItLooks(r.Content)
	if content != strings.TrimSpace(r.Content) && content != "" {
		patterns = append(patterns, content)
	}
	// The command is no parameter, so "command:rm *" would match nothing.
	if rest, ok := strings.CutPrefix(content, "command:"); ok && rest != "*" && strings.TrimSpace(rest) != "" {
		content = strings.TrimSpace(rest)
		patterns = append(patterns, content)
	}
	prefix, isPrefix := strings.CutSuffix(content, ":*")
	if isPrefix {
		patterns = append(patterns, content+"*") // the colon as text, as in "git push * :*" and "npm run deploy:*"
	}
	// Before a closing ":*" a star is only text, and elsewhere ":*" is a colon and a wildcard.
	spaced := strings.TrimSpace(strings.ReplaceAll(prefix, ":*", " *"))
	switch {
	case isPrefix && strings.Contains(prefix, "*"):
		patterns = append(patterns, spaced, spaced+" *")
	case !isPrefix && spaced != content:
		patterns = append(patterns, spaced)
	}
	return patterns
}

// AsItLooks returns text without what a copy from a web page brings unseen: no-break and zero-width spaces, and spaces around it.
func AsItLooks(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch r {
		case '\u00a0', '\u202f':
			return ' '
		case '\u200b', '\ufeff':
			return -1
		}
		return r
	}, text))
}
