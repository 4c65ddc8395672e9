package shell

import (
	"slices"
	"strings"
)

// onlyRead are the programs that no argument makes write or run anything.
const onlyRead = "ls cat echo pwd head tail grep egrep fgrep wc which diff cmp comm stat du df cd true false : " +
	"basename dirname realpath readlink cut tr nl tac rev seq sleep uname whoami id type md5sum sha1sum sha256sum"

// ReadOnly reports whether c changes nothing, its redirections and assignments apart.
func (c *Command) ReadOnly() bool {
	words, appended := c.Core()
	if len(words) == 0 || !words[0].Literal() {
		return false
	}
	name, args := words[0].Value, Values(words[1:])
	if OneOf(name, onlyRead) {
		return true
	}
	// For the rest it depends on the arguments, and an unknown word may be any option.
	if appended || slices.ContainsFunc(words, func(w Word) bool { return w.Dynamic || w.Glob }) {
		return false
	}
	switch name {
	case "command":
		return len(args) > 0 && OneOf(args[0], "-v -V")
	case "test", "[":
		return !HasOption(args, "-v -R")
	case "printf":
		return len(args) > 0 && !strings.HasPrefix(args[0], "-") && !formatAssigns(args[0])
	case "find":
		return !FindActs(args) && !slices.ContainsFunc(args, func(arg string) bool { return OneOf(arg, "-fprint -fprint0 -fprintf -fls") })
	case "sort":
		return !HasOption(args, "-o -T --output --compress-program --temporary-directory")
	case "uniq":
		return len(Operands(words[1:], "-f -s -w")) < 2
	case "rg":
		return !HasOption(args, "-z --pre --search-zip --hostname-bin")
	case "file":
		return !HasOption(args, "-m -f -C --magic-file --files-from --compile")
	case "sed":
		_, inPlace, plain := Sed(words[1:])
		return plain && !inPlace
	case "docker":
		return len(args) > 0 && OneOf(args[0], "ps images logs inspect version info") && !HasOption(args, "-H -c --host --context --url --connection --config")
	case "git":
		return gitReads(words[1:])
	}
	return false
}

// formatAssigns reports whether printf's format has a %n, which sets a variable.
func formatAssigns(format string) bool {
	return slices.ContainsFunc(strings.Split(format, "%")[1:], func(rest string) bool {
		return strings.HasPrefix(strings.TrimLeft(rest, "#'-+ .*0123456789hjlLtz"), "n")
	})
}

// FindActs reports whether find's arguments delete or run something.
func FindActs(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return OneOf(arg, "-exec -execdir -ok -okdir -delete") })
}

func gitReads(words []Word) bool {
	for len(words) > 0 && OneOf(words[0].Value, "--no-pager -P --no-optional-locks") {
		words = words[1:]
	}
	if len(words) == 0 {
		return false
	}
	args := Values(words[1:])
	only := func(options string) bool {
		return !slices.ContainsFunc(args, func(arg string) bool { return !OneOf(arg, options) })
	}
	switch sub := words[0].Value; sub {
	case "branch":
		return only("-a -r -v -vv -l --all --remotes --verbose --list --show-current --merged --no-merged")
	case "tag":
		return only("-l -n --list")
	case "remote":
		return only("-v --verbose")
	case "stash", "worktree":
		return len(args) == 1 && args[0] == "list"
	case "config":
		return len(args) == 1 && OneOf(args[0], "-l --list") || len(args) == 2 && OneOf(args[0], "--get --get-all get")
	default:
		return OneOf(sub, "status log diff show blame shortlog describe grep rev-parse rev-list ls-files ls-tree cat-file merge-base show-ref version --version") &&
			!HasOption(args, "-O --output --ext-diff --textconv --filters --open-files-in-pager --help")
	}
}

// HasOption reports whether args may hold one of the options: in a cluster, with a value or abbreviated.
func HasOption(args []string, options string) bool {
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		for option := range strings.FieldsSeq(options) {
			switch long := strings.HasPrefix(arg, "--"); {
			case len(name) < 2 || name[0] != '-' || name == "--":
			case long && strings.HasPrefix(option, name), !long && len(option) == 2 && strings.Contains(arg[1:], option[1:]):
				return true
			}
		}
	}
	return false
}

// Operands returns the words that are neither options nor their values, wherever they stand.
func Operands(words []Word, valued string) (operands []Word) {
	for i := 0; i < len(words); i++ {
		switch value := words[i].Value; {
		case value == "--":
			return append(operands, words[i+1:]...)
		case len(value) < 2 || value[0] != '-':
			operands = append(operands, words[i])
		case takesNext(value, valued):
			i++
		}
	}
	return operands
}

// Sed returns the files that sed's arguments name and whether it edits them.
// plain says that its script only prints, deletes and substitutes.
func Sed(args []Word) (files []Word, inPlace, plain bool) {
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
		for script = strings.TrimLeft(script, "0123456789,$!; "); strings.HasPrefix(script, "/") && ok; script = strings.TrimLeft(script, "0123456789,$! ") {
			script, ok = pastDelimiter(script[1:], '/', true)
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
