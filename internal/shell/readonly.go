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
		_, inPlace, plain := parseSed(words[1:])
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
