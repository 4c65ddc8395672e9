package hook

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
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

// A command that the person types after "!" meets no hook, and reaches the shell looking like
// a model's. What tells them apart is Claude Code's history of the prompt, written just before.

// A typed is an entry of that history.
type typed struct {
	Text    string `json:"display"`
	Time    int64  `json:"timestamp"`
	Session string `json:"sessionId"`
}

const historyName = "history.jsonl"

// lastTyped returns the "!" command that is the last thing typed in a session, and when that was, or 0.
func lastTyped(places profile.Places, session string) (command string, at int64) {
	const tailSize = 16 << 10
	f, err := os.Open(filepath.Join(places.ClaudeConfig, historyName))
	if err != nil {
		return "", 0
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", 0
	}
	tail := make([]byte, min(info.Size(), tailSize))
	n, _ := f.ReadAt(tail, info.Size()-int64(len(tail))) // what is missed runs in the sandbox
	for _, line := range slices.Backward(bytes.Split(tail[:n], []byte("\n"))) {
		var t typed
		if !bytes.Contains(line, []byte(session)) || json.Unmarshal(line, &t) != nil || t.Session != session {
			continue
		}
		if command, ok := strings.CutPrefix(t.Text, "!"); ok {
			return strings.TrimSpace(command), t.Time
		}
		break
	}
	return "", 0
}
