package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Shells are the programs that take a script after -c.
const Shells = "sh bash dash zsh ksh mksh ash rbash sbx-shell"

func (c *Command) inner(words []Word) *Command {
	return &Command{Words: words, Via: c, Feeders: c.Feeders}
}

// seeThrough adds the commands that c would start.
func (s *script) seeThrough(c *Command, depth int) {
	if len(c.Words) == 0 {
		return
	}
	name, args := c.Name(), c.Words[1:]
	code := func(text string, bound []Word) {
		inner := &script{line: s.line, via: c, depth: depth, budget: s.budget, vars: s.vars, piped: c.Feeders}
		if bound != nil {
			inner.vars = maps.Clone(s.vars)
			inner.bind(bound)
		}
		lang := syntax.LangBash
		if name == "zsh" {
			lang = syntax.LangZsh
		}
		inner.parse(text, lang)
	}
	// after returns the words from the value of one of the options on.
	after := func(options string) []Word {
		if i := slices.IndexFunc(args, func(w Word) bool { return OneOf(w.Value, options) }); i >= 0 {
			return args[i+1:]
		}
		return nil
	}
	rest := wrapped(name, args)
	switch {
	case OneOf(name, Shells):
		if script, bound, ok := Script(args); ok {
			code(script.Value, bound)
		} else if len(bound) == 0 {
			for _, text := range c.input() {
				code(text, nil)
			}
		}
	case name == "eval":
		code(strings.Join(Values(SkipOptions(args, "")), " "), nil)
	case name == "watch":
		code(strings.Join(Values(rest), " "), nil)
	case name == "trap" && len(SkipOptions(args, "")) > 1:
		code(SkipOptions(args, "")[0].Value, nil)
	case OneOf(name, "su script flock sbx") && len(after("-c --command")) > 0 && (name != "sbx" || len(after("--")) < len(after("-c --command"))):
		code(after("-c --command")[0].Value, nil)
	case name == "sbx" && len(args) > 1 && args[0].Value == "run":
		if rest = after("--"); rest == nil {
			rest = SkipOptions(args[1:], "")
		}
		s.add(c.inner(rest), depth)
	case name == "env" && splitString(args[:len(args)-len(rest)]) >= 0:
		words := Values(args[splitString(args):])
		words[0] = strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(words[0], "-S"), "--split-string"), "=")
		code("env "+strings.Join(words, " "), nil)
	case name == "find":
		for i, w := range args {
			if OneOf(w.Value, "-exec -execdir -ok -okdir") {
				end := slices.IndexFunc(args[i:], func(w Word) bool { return w.Value == ";" || w.Value == "+" })
				if end < 0 {
					end = len(args) - i
				}
				s.add(c.inner(args[i+1:i+end]), depth)
			}
		}
	case name == "git":
		s.git(c, depth, code)
	case strings.HasPrefix(name, "git-") && len(name) > len("git-"):
		s.add(c.inner(slices.Concat([]Word{literal("git"), literal(name[len("git-"):])}, args)), depth)
	default:
		inner := c.inner(rest)
		for len(inner.Words) > 0 && strings.Contains(inner.Words[0].Value, "=") {
			variable, _, _ := strings.Cut(inner.Words[0].Value, "=")
			inner.Assigns, inner.Words = append(inner.Assigns, Assign{variable, inner.Words[0].Value}), inner.Words[1:]
		}
		s.add(inner, depth)
	}
}

// splitString returns where env's option -S is, or -1.
func splitString(options []Word) int {
	return slices.IndexFunc(options, func(w Word) bool {
		return strings.HasPrefix(w.Value, "-S") || strings.HasPrefix(w.Value, "--split-string")
	})
}

// git adds c without git's global options, and with any alias that they define.
func (s *script) git(c *Command, depth int, code func(string, []Word)) {
	rest := SkipOptions(c.Words[1:], GitValued)
	options := c.Words[1 : len(c.Words)-len(rest)]
	if len(options) == 0 || len(rest) == 0 {
		return
	}
	s.add(c.inner(slices.Concat(c.Words[:1], rest)), depth)
	for _, option := range options {
		if alias, ok := strings.CutPrefix(option.Value, "alias."+rest[0].Value+"="); ok {
			script, isScript := strings.CutPrefix(alias, "!")
			if !isScript {
				script = "git " + alias
			}
			code(script+" "+Source(rest[1:]), nil)
		}
	}
}

// Script returns the code that a shell's arguments give after -c, and the words
// after it. Without -c, rest starts with the script's file, if there is one.
func Script(args []Word) (code Word, rest []Word, ok bool) {
	stdin := false
	for len(args) > 0 && strings.IndexAny(args[0].Value, "-+") == 0 {
		option := args[0].Value
		args = args[1:]
		if option == "--" || option == "-" {
			break
		}
		long := strings.HasPrefix(option, "--")
		ok = ok || !long && strings.Contains(option, "c")
		stdin = stdin || !long && strings.Contains(option, "s")
		if len(args) > 0 && (!long && strings.ContainsAny(option, "oO") || OneOf(option, "--rcfile --init-file")) {
			args = args[1:]
		}
	}
	switch {
	case ok && len(args) > 0:
		return args[0], args[1:], true
	case stdin:
		return Word{}, nil, false
	}
	return Word{}, args, false
}

// input returns the text that the line itself puts on c's standard input.
func (c *Command) input() (texts []string) {
	for at := c; at != nil; at = at.Via {
		for _, r := range at.Redirects {
			if !r.Reads && !r.Writes {
				texts = append(texts, r.Target.Value)
			}
		}
	}
	if n := len(c.Feeders); n > 0 {
		switch last := c.Feeders[n-1]; last.Name() {
		case "echo", "printf":
			texts = append(texts, strings.ReplaceAll(strings.Join(Values(SkipOptions(last.Words[1:], "")), " "), `\n`, "\n"))
		case "cat":
			texts = append(texts, (&Command{Redirects: last.Redirects}).input()...)
		}
	}
	return texts
}

// CodeOf returns the code that a shell runs when it has these arguments, unless they give that code arguments of its own.
func CodeOf(args []string) (string, bool) {
	words := make([]Word, len(args))
	for i, arg := range args {
		words[i].Value = arg
	}
	if code, rest, ok := Script(words); ok && len(rest) == 0 {
		return code.Value, true
	}
	return "", false
}
