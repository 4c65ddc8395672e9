package hook

import (
	"path/filepath"
	"strings"

	"sbx/internal/text"
	"sbx/profile"
)

// PrefixVariable names a program that Claude Code gives every shell line to, as its one
// argument, after all hooks have had their say. Installing sets it to sbx.
const PrefixVariable = "CLAUDE_CODE_SHELL_PREFIX"

// reportsDir is how the last step of a command's line starts.
const reportsDir = " && pwd -P >| "

// IsCommand tells the line of a command, which a model may have written, from that of a hook,
// an MCP server or the status line, which come from settings that no sandbox can write.
// A command's text can remove none of the three signs, and any one is enough,
// so a version of Claude Code that drops one does not let commands out.
func IsCommand(line string, env profile.Environ) bool {
	return strings.Contains(line, reportsDir) || strings.HasSuffix(env.Get("AI_AGENT"), "_agent") || env.Get("CLAUDE_PROJECT_DIR") == ""
}

// A Line is how Claude Code runs a command:
//
//	source SNAPSHOT && ... && eval 'COMMAND' < /dev/null && pwd -P >| FILE
//
// The snapshot holds the user's aliases and functions. From the file it learns where the next command starts.
type Line struct {
	// Script is the line without its last step.
	Script  string
	Command string
	DirFile string
}

// ParseLine reads a line from its end, since the start can hold any code of the user's.
// One of another shape is all Script and all Command, and has no DirFile.
func ParseLine(line string) Line {
	rest, file := cutLastWord(line)
	script, reports := strings.CutSuffix(rest, reportsDir)
	rest, command := cutLastWord(strings.TrimSuffix(script, " < /dev/null"))
	// sbx replaces the file. If a later Claude Code lets a command's text end the line, that must not name one of the user's.
	named, _ := filepath.Match("claude-*-cwd", filepath.Base(file)) // the pattern is well formed
	if !reports || !named || !filepath.IsAbs(file) || !strings.HasSuffix(" "+rest, " eval ") {
		return Line{Script: line, Command: line}
	}
	return Line{script, command, file}
}

// Outside returns the line to run with no sandbox. It makes DirFile only if nothing is there:
// where settings open that directory, a sandboxed command may have left a link to a file of the user's.
func (l Line) Outside() string {
	if l.DirFile == "" {
		return l.Script
	}
	return l.Script + " && { set -C; pwd -P > " + text.Quote(l.DirFile) + " || :; }"
}

// cutLastWord undoes Claude Code's quoting: a word is bare, or in single quotes with '"'"' for each quote.
func cutLastWord(line string) (rest, word string) {
	const quote = `'"'"'`
	inner, quoted := strings.CutSuffix(line, "'")
	if !quoted {
		start := strings.LastIndexByte(line, ' ') + 1
		if strings.ContainsAny(line[start:], "'\"\\$`;&|<>()\t\n") {
			return line, ""
		}
		return line[:start], line[start:]
	}
	for rest = inner; ; rest = strings.TrimSuffix(rest, quote) {
		rest = rest[:strings.LastIndexByte(rest, '\'')+1]
		if rest == "" {
			return line, ""
		} else if !strings.HasSuffix(rest, quote) {
			return rest[:len(rest)-1], strings.ReplaceAll(inner[len(rest):], quote, "'")
		}
	}
}
