package wellknown

import (
	"encoding/base64"
	"strconv"
	"strings"

	"sbx/internal/text"
)

// These are in Claude Code's directory. The first has its snapshots of the user's shell, and the second sbx's copies of them.
const (
	Snapshots      = "shell-snapshots"
	SnapshotCopies = "sbx-aliases"
)

// RewriteSnapshot passes all the code in a snapshot of a shell's aliases and functions through change.
// Claude Code writes each alias, and each of bash's functions, as one quoted word, in which no secret could be made out.
func RewriteSnapshot(snapshot string, change func(code string) string) string {
	var out strings.Builder
	done := 0
	for at := 0; at < len(snapshot); at = until(snapshot, at, "\n") + 1 {
		start, end, code := quotedCode(snapshot[at:])
		if end == 0 {
			continue
		}
		word := snapshot[at+start : at+end]
		if changed := change(code); changed != code {
			word = text.Quote(changed)
		}
		out.WriteString(change(snapshot[done:at]) + snapshot[at:at+start] + word)
		done, at = at+end, at+end
	}
	return out.String() + change(snapshot[done:])
}

// quotedCode finds the word that holds code, if rest starts with an alias or an eval.
func quotedCode(rest string) (start, end int, code string) {
	const encoded, decoded = `eval "$(echo '`, `' | base64 -d)"`
	switch {
	case strings.HasPrefix(rest, encoded): // as older versions write it
		inner, _, found := strings.Cut(rest[len(encoded):], decoded)
		if data, err := base64.StdEncoding.DecodeString(inner); found && err == nil {
			return len("eval "), len(encoded) + len(inner) + len(decoded), string(data)
		}
		return 0, 0, ""
	case strings.HasPrefix(rest, "eval "):
		start = len("eval ")
	case strings.HasPrefix(rest, "alias "):
		start = min(until(rest, 0, "=\n")+1, len(rest))
	default:
		return 0, 0, ""
	}
	if strings.HasPrefix(rest[start:], "$'") {
		code, end = unescaped(rest, start+len("$'"))
	} else if word, after, fixed := shellWord(rest, start); fixed {
		code, end = word, after
	}
	return start, end, code
}

// unescaped reads the inside of $'...'. end is 0 if that is not closed.
func unescaped(s string, start int) (value string, end int) {
	var b strings.Builder
	for rest := s[start:]; rest != ""; {
		switch {
		case rest[0] == '\'':
			return b.String(), len(s) - len(rest) + 1
		case rest[0] != '\\':
			b.WriteByte(rest[0])
			rest = rest[1:]
		case strings.HasPrefix(rest, `\E`) || strings.HasPrefix(rest, `\e`):
			b.WriteByte(0x1b)
			rest = rest[2:]
		default:
			c, isRune, after, err := strconv.UnquoteChar(rest, '\'')
			if err != nil {
				return "", 0
			} else if rest = after; isRune {
				b.WriteRune(c)
			} else {
				b.WriteByte(byte(c))
			}
		}
	}
	return "", 0
}
