package wellknown

import "strings"

// shellSecrets finds each NAME=value, and fish's "set -x NAME value", that gives a variable a secret written out in full.
func shellSecrets(text string) (found []Secret) {
	const longestLine = 1024
	add := func(start, nameEnd, valueStart int) {
		name := text[start:nameEnd]
		if !IsVariableName(name) {
			return
		}
		value, end, fixed := shellWord(text, valueStart)
		if p := ProviderOf(name); fixed && (p != nil && p.Format == Whole && IsToken(value) || LooksSecret(name, value)) {
			found = append(found, Secret{Start: start, End: end, Value: value, Assigned: name})
		}
	}
	for at := range places(text, "=") {
		// Only at a command's start, or after export and its like: elsewhere it may lie inside an alias's quotes.
		from := max(at-longestLine, len(text)-len(strings.TrimPrefix(text, byteOrderMark)))
		from += strings.LastIndexAny(text[from:at], "\r\n;&") + 1
		start := from + strings.LastIndexAny(text[from:at], " \t") + 1
		before := strings.Fields(text[from:start])
		if len(before) == 0 || strings.Contains(" export declare typeset readonly local then else ", " "+before[0]+" ") {
			add(start, at-1, at)
		}
	}
	for at := range places(text, "set -") {
		for strings.HasPrefix(text[at-1:], "-") {
			at = min(past(text, until(text, at, " \t\r\n"), " \t")+1, len(text)+1)
		}
		end := until(text, at-1, " \t\r\n")
		add(at-1, end, past(text, end, " \t"))
	}
	return found
}

// shellWord reads the word at start. fixed is false if a shell would expand any of it.
func shellWord(text string, start int) (value string, end int, fixed bool) {
	var b strings.Builder
	var quote byte
	for end = start; end < len(text); end++ {
		switch c := text[end]; {
		case c == quote:
			quote = 0
		case quote == '\'':
			b.WriteByte(c)
		case c == '$' || c == '`' || c == '(' && quote == 0:
			return "", end, false
		case c == '\\' && end+1 < len(text):
			end++
			b.WriteByte(text[end])
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.IndexByte(" \t\r\n;&|)<>", c) >= 0:
			return b.String(), end, true
		default:
			b.WriteByte(c)
		}
	}
	return b.String(), end, quote == 0
}
