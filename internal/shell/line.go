// Package shell reads a command line without running it, and lists what it would run.
package shell

import (
	"path"
	"strings"

	"sbx/internal/text"
)

const (
	// maxPlain is the length past which Claude Code vouches for no line.
	maxPlain = 10_000
	// maxLength, maxCommands and maxDepth bound the work. A line past them counts as unparsed.
	maxLength   = 1 << 20
	maxCommands = 10_000
	maxDepth    = 24
)

// A Line is what is known of a command line.
type Line struct {
	Text string
	// Commands holds every simple command, wherever it stands.
	Commands []*Command
	// Statements holds the text of each command with its redirections, and Lists that of each pipeline or && list.
	Statements, Lists []string
	// Err is why the line, or a script in it, could not be parsed. Commands then holds guesses.
	Err error
	// Opaque names a construct whose effect does not show in Commands, or is "".
	Opaque string
	// Nested says that there is a substitution, a subshell, a group, a [[ test or control flow.
	Nested bool
	// Loops says that some commands may run more than once.
	Loops bool
}

// A Command is a simple command. One without Words only assigns or redirects.
type Command struct {
	Assigns   []Assign
	Words     []Word
	Redirects []Redirect
	// Via is the command that this one was found in by seeing through a wrapper,
	// a script or an expansion, or nil. It may count against a line, never for it.
	Via *Command
	// Feeders are the commands whose output reaches this one, by a pipe or a substitution.
	Feeders []*Command
}

// An Assign sets a variable.
type Assign struct{ Name, Raw string }

// A Redirect is any redirection but the duplication of a descriptor.
type Redirect struct {
	// Reads and Writes are both false for a here-document, whose text is in Target.
	Reads, Writes bool
	Target        Word
}

// Name returns the program's name without its directory, or "".
func (c *Command) Name() string {
	if len(c.Words) == 0 {
		return ""
	}
	return path.Base(c.Words[0].Value)
}

// Args returns the values of the words after the name.
func (c *Command) Args() []string { return Values(c.Words[min(1, len(c.Words)):]) }

// Root returns the command as written that c was found in.
func (c *Command) Root() *Command {
	for c.Via != nil {
		c = c.Via
	}
	return c
}

// String returns the assignments and words as written.
func (c *Command) String() string {
	var parts []string
	for _, a := range c.Assigns {
		parts = append(parts, a.Raw)
	}
	if len(c.Words) > 0 {
		parts = append(parts, Source(c.Words))
	}
	return strings.Join(parts, " ")
}

// Written returns the commands that stand in the line itself.
func (l *Line) Written() []*Command {
	var written []*Command
	for _, c := range l.Commands {
		if c.Via == nil {
			written = append(written, c)
		}
	}
	return written
}

// MayChangeDir reports whether the shell could end in another directory.
func (l *Line) MayChangeDir() bool {
	for _, c := range l.Commands {
		if OneOf(c.Name(), "cd pushd popd source . eval") || len(c.Words) > 0 && c.Words[0].Dynamic {
			return true
		}
	}
	return l.Err != nil
}

// Join returns the line that runs args, quoted no more than a person would.
func Join(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = text.Quote(arg)
		bare := strings.ReplaceAll(arg, "=", "")
		if i > 0 && text.Quote(bare) == bare && arg[0] != '=' {
			words[i] = arg
		} else if i == 0 && isKeyword(arg) {
			words[i] = "'" + arg + "'"
		}
	}
	return strings.Join(words, " ")
}

// OneOf reports whether word is in a list that spaces separate. Such lists
// cost nothing at start-up, as a map would.
func OneOf(word, list string) bool {
	for item := range strings.FieldsSeq(list) {
		if item == word {
			return true
		}
	}
	return false
}
