package git

import (
	"path"
	"strconv"
	"strings"

	"sbx/internal/shell"
)

// A Use is what git does with a place that its configuration names.
type Use uint8

// The uses.
const (
	// Include is more configuration. A relative path starts at the file that names it.
	Include Use = iota
	// Hooks is a directory of hooks.
	Hooks
	// Directory holds programs, or the hooks and configuration of each new repository.
	Directory
	// Remote is a repository, whose hooks run on a push.
	Remote
	// Program is run. With no slash in its name, it is looked for in $PATH.
	Program
	// Script is read by a program that does what it says.
	Script
	// Operand is given to a program that may or may not run it.
	Operand
)

// A Named is a place that a variable names. Path may be relative, and may start with "~" or "%(prefix)/".
type Named struct {
	Use  Use
	Path string
}

// commandKeys hold a line for the shell. A star stands for the subsection.
const commandKeys = `core.fsmonitor core.sshcommand core.editor core.pager core.alternaterefscommand sequence.editor
	hook.*.command filter.*.clean filter.*.smudge filter.*.process diff.external diff.*.command diff.*.textconv merge.*.driver
	difftool.*.cmd mergetool.*.cmd browser.*.cmd man.*.cmd guitool.*.cmd interactive.difffilter tar.*.command
	trailer.*.cmd trailer.*.command remote.*.uploadpack remote.*.receivepack uploadpack.packobjectshook gc.recentobjectshook
	gpg.*.defaultkeycommand imap.tunnel instaweb.httpd lfs.*.clean lfs.*.smudge`

// programKeys hold a program's name, spaces and all.
const programKeys = `core.askpass gpg.program gpg.*.program difftool.*.path mergetool.*.path browser.*.path man.*.path lfs.*.path`

// Named returns the places from which c makes git take configuration or
// programs. getenv gives the variables that a command line may use.
func (c Config) Named(getenv func(string) string) (all []Named) {
	for _, e := range c {
		all = append(all, e.named(getenv)...)
		// Before 2.45, git turns the unquoted white space in a value into spaces.
		if strings.ContainsAny(e.Value, "\t\r") {
			e.Value = strings.NewReplacer("\t", " ", "\r", " ").Replace(e.Value)
			all = append(all, e.named(getenv)...)
		}
	}
	return all
}

func (e Entry) named(getenv func(string) string) []Named {
	place := func(use Use) []Named {
		if rest, ok := strings.CutPrefix(e.Value, ":(optional)"); ok {
			return []Named{{use, rest}, {use, e.Value}} // an older git knows no such prefix
		}
		return []Named{{use, e.Value}}
	}
	line, isShell := strings.CutPrefix(e.Value, "!")
	switch key := e.generic(); {
	case e.Value == "" || e.Section == "branch":
	case key == "include.path" || key == "includeif.*.path":
		return place(Include)
	case key == "core.hookspath":
		return place(Hooks)
	case key == "init.templatedir" || key == execPathKey || key == "instaweb.modulepath":
		return place(Directory)
	case key == "core.fsmonitor": // git expands it as a path, and then gives it to the shell
		return append(place(Program), commandNames(strings.TrimPrefix(e.Value, ":(optional)"), getenv)...)
	case key == "core.gitproxy":
		program, _, _ := strings.Cut(e.Value, " for ")
		return []Named{{Program, program}}
	case shell.OneOf(key, programKeys), e.Section == "sendemail" && e.Name == "smtpserver" && path.IsAbs(e.Value):
		return place(Program)
	case key == "remote.*.vcs":
		return []Named{{Program, "git-remote-" + e.Value}}
	case key == "remote.*.url" || key == "remote.*.pushurl":
		return addressNames(e.Value, getenv)
	case key == "url.*.insteadof" || key == "url.*.pushinsteadof":
		return addressNames(e.Subsection, getenv)
	case e.Section == "alias" && !isShell:
		if strings.ContainsAny(line, "/.=") { // most name no file, and need no parsing
			return commandNames("git "+line, getenv)
		}
	case e.Section == "credential" && e.Name == "helper":
		if !isShell && !path.IsAbs(line) {
			line = "git-credential-" + line
		}
		return commandNames(line, getenv)
	case e.Section == "alias", key == "submodule.*.update" && isShell, e.Section == "pager",
		e.Section == "sendemail" && strings.HasSuffix(e.Name, "cmd"), shell.OneOf(key, commandKeys):
		return commandNames(line, getenv)
	}
	return nil
}

func addressNames(address string, getenv func(string) string) []Named {
	if line, ok := strings.CutPrefix(address, "ext::"); ok {
		return commandNames(strings.ReplaceAll(line, "% ", `\ `), getenv)
	}
	if how, path := transportOf(address); how == byPath {
		return []Named{{Remote, path}}
	}
	return nil
}

// execPathKey stands for $GIT_EXEC_PATH, which has no key of git's.
const execPathKey = "env.exec-path"

// FromEnv returns the configuration that git takes from the environment.
func FromEnv(getenv func(string) string) (config Config) {
	add := func(key, value string) {
		if value != "" {
			config = append(config, newEntry(key, value))
		}
	}
	count, _ := strconv.Atoi(strings.TrimSpace(getenv("GIT_CONFIG_COUNT"))) // git stops at any other text, and at a missing key
	for i := 0; i < count && getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i)) != ""; i++ {
		add(getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i)), getenv("GIT_CONFIG_VALUE_"+strconv.Itoa(i)))
	}
	if list := getenv("GIT_CONFIG_PARAMETERS"); list != "" { // what "git -c" hands down
		for _, pair := range quotedWords(list) {
			key, value, _ := strings.Cut(pair, "=")
			add(key, value)
		}
	}
	for pair := range strings.FieldsSeq(`GIT_EDITOR=core.editor VISUAL=core.editor EDITOR=core.editor GIT_SEQUENCE_EDITOR=sequence.editor
		GIT_PAGER=core.pager PAGER=core.pager GIT_SSH_COMMAND=core.sshcommand GIT_EXTERNAL_DIFF=diff.external GIT_PROXY_COMMAND=core.gitproxy
		GIT_SSH=core.askpass GIT_ASKPASS=core.askpass SSH_ASKPASS=core.askpass GIT_TEMPLATE_DIR=init.templatedir GIT_EXEC_PATH=` + execPathKey) {
		variable, key, _ := strings.Cut(pair, "=") // the key is one whose value has the same form
		add(key, getenv(variable))
	}
	return config
}

// newEntry takes a key as a command line spells it.
func newEntry(key, value string) Entry {
	dot := strings.LastIndexByte(key, '.')
	e := Entry{Name: strings.ToLower(key[dot+1:]), Value: value}
	e.Section, e.Subsection, e.HasSubsection = strings.Cut(key[:max(0, dot)], ".")
	e.Section = strings.ToLower(e.Section)
	return e
}
