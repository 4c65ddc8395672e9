package shell

import (
	"slices"
	"strings"
)

// parseSed returns the files that sed's arguments name and whether it edits them.
// plain says that its script only prints, deletes and substitutes.
func parseSed(args []Word) (files []Word, inPlace, plain bool) {
	var scripts []Word
	plain = true
	for i := 0; i < len(args); i++ {
		switch arg := args[i].Value; {
		case len(arg) < 2 || arg[0] != '-':
			files = append(files, args[i])
		case OneOf(arg, "-e -ne -Ee --expression") && i+1 < len(args):
			i++
			scripts = append(scripts, args[i])
		case HasOption([]string{arg}, "-i --in-place"):
			inPlace = true
			plain = plain && OneOf(arg, "-i -Ei -ri -i.bak --in-place")
			if i+1 < len(args) && args[i+1].Value == "" { // the suffix, for BSD's sed
				i++
			}
		case strings.Trim(arg[1:], "nErsuz") != "" && !OneOf(arg, "--quiet --silent --regexp-extended"):
			plain = false
		}
	}
	if scripts == nil && len(files) > 0 {
		scripts, files = files[:1], files[1:]
	}
	return files, inPlace, plain && !slices.ContainsFunc(scripts, func(w Word) bool { return !w.Literal() || !plainSed(w.Value) })
}

func plainSed(script string) bool {
	for ok := true; ok; script = script[1:] {
		// A command's addresses are numbers and regular expressions.
		script = strings.TrimLeft(script, "0123456789,$!; ")
		for ok && strings.HasPrefix(script, "/") {
			script, ok = pastDelimiter(script[1:], '/', true)
			script = strings.TrimLeft(script, "0123456789,$! ")
		}
		if !ok || script == "" {
			return ok
		}
		switch {
		case strings.IndexByte("pdq=", script[0]) >= 0:
			script = script[1:]
		case script[0] == 's' && len(script) > 1 && strings.IndexByte("/|#,:@", script[1]) >= 0:
			delimiter := script[1]
			if script, ok = pastDelimiter(script[2:], delimiter, true); ok {
				script, ok = pastDelimiter(script, delimiter, false)
			}
			script = strings.TrimLeft(script, "0123456789gpiI")
		default:
			return false
		}
		if script == "" || script[0] != ';' {
			return ok && script == ""
		}
	}
	return false
}

// pastDelimiter gives up on a delimiter between brackets, where seds disagree.
func pastDelimiter(s string, delimiter byte, isRegexp bool) (rest string, ok bool) {
	open := 0
	for i := 0; i < len(s) && s[i] != '\n'; i++ {
		switch c := s[i]; {
		case c == delimiter:
			return s[i+1:], open == 0
		case c == '\\':
			i++
		case c == '[' && isRegexp:
			open++
			if strings.HasPrefix(s[i:], "[]") || strings.HasPrefix(s[i:], "[^]") {
				return "", false
			}
		case c == ']' && open > 0:
			open--
		}
	}
	return "", false
}
