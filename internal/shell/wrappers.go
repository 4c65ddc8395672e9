package shell

import (
	"slices"
	"strings"
)

// A wrapper is a program whose later arguments are a command.
type wrapper struct {
	names string
	// valued are the options that take a value.
	valued string
	// operands is how many words stand between the options and the command.
	operands int
}

var wrappers = [...]wrapper{
	{names: "nohup builtin noglob nocorrect setsid busybox command unbuffer"},
	{names: "exec", valued: "-a"},
	{names: "env", valued: "-u -C -a -P --unset --chdir --argv0"},
	{names: "sudo doas", valued: "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir --chroot"},
	{names: "time", valued: "-f -o --format --output"},
	{names: "timeout", valued: "-s -k --signal --kill-after", operands: 1},
	{names: "nice", valued: "-n --adjustment"},
	{names: "ionice", valued: "-c -n --class --classdata"},
	{names: "stdbuf", valued: "-i -o -e --input --output --error"},
	{names: "xargs", valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"},
	{names: "watch", valued: "-n --interval"},
	{names: "flock", valued: "-w -E --timeout --conflict-exit-code", operands: 1},
	{names: "chrt taskset chroot", operands: 1},
	{names: "unshare", valued: "-R -w -S -G --root --wd"},
	{names: "strace ltrace", valued: "-e -o -p -s -u -E"},
	{names: "caffeinate", valued: "-t -w"},
}

// wrapped returns the command that a wrapper's words run.
func wrapped(name string, args []Word) []Word {
	for _, w := range wrappers {
		if OneOf(name, w.names) {
			if name == "command" && len(args) > 0 && strings.ContainsAny(args[0].Value, "vV") && args[0].Value[0] == '-' {
				return nil
			}
			rest := SkipOptions(args, w.valued)
			return rest[min(w.operands, len(rest)):]
		}
	}
	return nil
}

// Core returns c's words without the wrappers that change nothing about what
// runs, which are those that an allow rule looks past. appended says that
// xargs adds further arguments.
func (c *Command) Core() (words []Word, appended bool) {
	for words = c.Words; len(words) > 1; {
		name := words[0].Raw
		rest := wrapped(name, words[1:])
		own := words[1 : len(words)-len(rest)]
		switch {
		case len(rest) == 0 || !OneOf(name, "timeout time nice nohup stdbuf command builtin noglob xargs"),
			OneOf(name, "xargs time") && len(own) > 0,
			slices.ContainsFunc(own, func(w Word) bool { return !w.Literal() || w.Value != "--" && isAbbreviated(w.Value) }):
			return words, appended
		}
		words, appended = rest, appended || name == "xargs"
	}
	return words, appended
}

// isAbbreviated reports whether a long option is one that may or may not take the next word.
func isAbbreviated(option string) bool {
	return strings.HasPrefix(option, "--") && !strings.Contains(option, "=") &&
		!OneOf(option, "--foreground --preserve-status --verbose --signal --kill-after --adjustment --input --output --error")
}
