package git

import (
	"os"
	"path"
	"slices"
	"strings"

	"sbx/internal/shell"
)

// An interpreter runs the file that its first operand names.
type interpreter struct {
	names string
	// valued are the options that take a value. Of those, the value of one in
	// loads is a script too, and with one in instead no operand is.
	valued, loads, instead string
}

var interpreters = [...]interpreter{
	{names: shell.Shells + " fish source .", valued: "-c -o -O --rcfile --init-file", loads: "--rcfile --init-file", instead: "-c -s"},
	{names: "python pypy", valued: "-c -m -W -X", instead: "-c -m"},
	{names: "node nodejs tsx ts-node bun deno zx", valued: "-e -p -r --eval --print --require --import --loader", loads: "-r --require --import --loader", instead: "-e -p --eval --print"},
	{names: "perl ruby lua luajit Rscript julia osascript", valued: "-e -E -I -r", loads: "-r", instead: "-e -E"},
	{names: "php", valued: "-r -d -c", instead: "-r"},
	{names: "pwsh tclsh expect swift groovy elixir nu"},
	{names: "java", valued: "-cp -classpath --class-path"},
}

// scriptOptions returns the options by which a program is given a file of orders.
func scriptOptions(program string) string {
	switch {
	case shell.OneOf(program, "awk gawk mawk sed gsed make gmake jq"):
		return "-f --file --from-file --makefile"
	case program == "ssh":
		return "-F"
	case shell.OneOf(program, "vi vim nvim"):
		return "-u -S"
	}
	return ""
}

// launchers run the program or script that follows them, or their "run" or "exec".
const launchers = "uv uvx poetry pipenv pdm hatch pixi bundle npx bunx pnpm npm yarn mise go bun deno dotnet"

// commandNames returns the programs and scripts that a line for the shell
// names. What those go on to read or run is not known.
func commandNames(line string, getenv func(string) string) []Named {
	r := commandReader{getenv: getenv, dirs: []string{""}}
	for _, c := range shell.Parse(line).Commands {
		r.read(c.Words)
		for _, redirect := range c.Redirects {
			if redirect.Reads && len(c.Words) == 1 && shell.OneOf(c.Name(), shell.Shells) {
				r.add(Script, redirect.Target.Value)
			}
		}
	}
	return r.names
}

type commandReader struct {
	getenv func(string) string
	// dirs are the directories that the line may have changed to, each with a final slash.
	dirs  []string
	names []Named
}

// maxDirs bounds the guesses for a line with many a "cd".
const maxDirs = 16

// expand fills in what the line leaves to git and to the environment.
func (r *commandReader) expand(word string) string {
	if !strings.ContainsAny(word, "$`") {
		return word
	}
	for _, pair := range [][2]string{{"--show-toplevel", "."}, {"--show-cdup", "./"}, {"--git-dir", ".git"}, {"--git-common-dir", ".git"}, {"--absolute-git-dir", ".git"}} {
		asked := "git rev-parse " + pair[0]
		word = strings.NewReplacer("$("+asked+")", pair[1], "`"+asked+"`", pair[1]).Replace(word)
	}
	return os.Expand(strings.ReplaceAll(word, "$(pwd)", "."), func(name string) string {
		switch name {
		case "GIT_DIR":
			return ".git"
		case "GIT_WORK_TREE":
			return "."
		}
		return r.getenv(name)
	})
}

func (r *commandReader) from(word string) (paths []string) {
	if path.IsAbs(word) || strings.HasPrefix(word, "~") || strings.HasPrefix(word, "%(prefix)/") {
		return []string{word}
	}
	for _, dir := range r.dirs {
		paths = append(paths, dir+word)
	}
	return paths
}

func (r *commandReader) add(use Use, word string) {
	switch word = r.expand(word); {
	case word == "" || word[0] == '-' || strings.ContainsAny(word, "`*") || strings.Contains(word, "$("):
	case use == Operand && !strings.Contains(word, "/"):
	case use == Program && !strings.Contains(word, "/"):
		r.names = append(r.names, Named{use, word})
	default:
		for _, path := range r.from(word) {
			r.names = append(r.names, Named{use, path})
		}
	}
}

func (r *commandReader) read(words []shell.Word) {
	if len(words) == 0 {
		return
	}
	name, args := path.Base(r.expand(words[0].Value)), words[1:]
	if shell.OneOf(name, "cd pushd") {
		if to := shell.Operands(args, ""); len(to) > 0 && len(r.dirs) < maxDirs {
			r.dirs = append(r.dirs, r.from(r.expand(to[0].Value)+"/")...)
		}
		return
	}
	if shell.OneOf(name, "echo printf test [ : true false exit return shift set local export read") {
		return
	}
	r.add(Program, words[0].Value)
	for _, file := range optionValues(args, scriptOptions(name)) {
		r.add(Script, file)
	}
	rest := shell.SkipOptions(args, "")
	switch i := slices.IndexFunc(interpreters[:], func(in interpreter) bool {
		return shell.OneOf(name, in.names) || shell.OneOf(strings.TrimRight(name, "0123456789."), in.names)
	}); {
	case name == "git":
		r.git(args)
	case shell.OneOf(name, launchers) && len(rest) > 1 && shell.OneOf(rest[0].Value, "run exec"):
		r.launched(shell.SkipOptions(rest[1:], "--with --python --project --package"))
	case shell.OneOf(name, "npx bunx uvx"):
		r.launched(rest)
	case i >= 0:
		r.interpreted(interpreters[i], args)
	default:
		for _, w := range rest {
			r.add(Operand, w.Value)
		}
	}
}

// launched reads what follows a launcher, which takes a script as well as a program.
func (r *commandReader) launched(words []shell.Word) {
	if len(words) > 0 && len(path.Ext(words[0].Value)) > 1 {
		r.add(Script, words[0].Value)
	}
	r.read(words)
}

func (r *commandReader) interpreted(in interpreter, args []shell.Word) {
	rest := shell.SkipOptions(args, in.valued)
	options := args[:len(args)-len(rest)]
	for _, file := range optionValues(options, in.loads) {
		if strings.Contains(file, ".") { // and not a package's name
			r.add(Script, file)
		}
	}
	for _, module := range optionValues(options, "-m") {
		module = strings.ReplaceAll(module, ".", "/")
		r.add(Script, module+".py")
	}
	if len(rest) > 0 && !slices.ContainsFunc(options, func(w shell.Word) bool { return givesOption(w.Value, in.instead) }) {
		r.add(Script, rest[0].Value)
	}
}

// givesOption reports whether word is one of the options, or a cluster such as "-ne" that ends in one.
func givesOption(word, options string) bool {
	isCluster := len(word) > 2 && len(word) < 6 && word[0] == '-' && word[1] != '-'
	return shell.OneOf(word, options) || isCluster && shell.OneOf("-"+word[len(word)-1:], options)
}

// git reads the settings and the commands that git's own arguments give.
func (r *commandReader) git(args []shell.Word) {
	rest := shell.SkipOptions(args, shell.GitValued)
	for _, pair := range optionValues(args[:len(args)-len(rest)], "-c") {
		key, value, _ := strings.Cut(pair, "=")
		r.names = append(r.names, newEntry(key, value).named(r.getenv)...)
	}
	var lines []string
	switch words := shell.Values(rest); {
	case len(words) < 2:
	case shell.OneOf(words[0], "rebase difftool"):
		lines = optionValues(rest, "-x --exec --extcmd")
	case len(words) > 2 && shell.OneOf(words[0]+"_"+words[1], "bisect_run submodule_foreach"):
		lines = []string{strings.Join(shell.Values(shell.SkipOptions(rest[2:], "")), " ")}
	}
	for _, line := range lines {
		r.names = append(r.names, commandNames(line, r.getenv)...)
	}
}

// optionValues returns what the options are given, as in "-f x", "-fx" and "--file=x".
func optionValues(args []shell.Word, options string) (values []string) {
	for option := range strings.FieldsSeq(options) {
		for i, w := range args {
			switch rest, ok := strings.CutPrefix(w.Value, option); {
			case !ok:
			case rest == "" && i+1 < len(args):
				values = append(values, args[i+1].Value)
			case len(option) == 2 || strings.HasPrefix(rest, "="):
				values = append(values, strings.TrimPrefix(rest, "="))
			}
		}
	}
	return values
}
