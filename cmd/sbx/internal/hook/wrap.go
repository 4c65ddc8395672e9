package hook

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// wrap returns the line that runs command in the sandbox, for an agent whose shell is not sbx.
func (h *Hook) wrap(command string, policy *profile.Policy, e *Event) (string, error) {
	if strings.Contains(command, "\x00") {
		return "", errors.New("the command holds a NUL")
	}
	return h.wrapper(command, policy, DirLink(policy.Places, digest(e.Session, e.Conversation, e.Dir, command))), nil
}

// wrapper builds a line for the agent's own shell, which is outside the sandbox.
// That runs sbx by its path and builtins, and expands nothing of the command's.
func (h *Hook) wrapper(command string, policy *profile.Policy, link string) string {
	line := shell.Parse(command)
	run := text.Quote(h.Self) + " run --keep-for-agent --workspace " + text.Quote(policy.Places.Workspace)
	if h.Agent.detaches {
		run += " --owner " + strconv.Itoa(h.AgentPID())
	}
	if h.Agent.typesLines && strings.ContainsFunc(command, isUntypable) {
		run, command = run+" --percent-encoded", percentEncode(command)
	}
	var tail string
	if h.Agent.keepsShellDir && line.MayChangeDir() {
		// The directory's name is the command's to choose, so it travels as a link and never as text.
		run += " --cd-link " + filepath.Base(link)
		tail = " && builtin cd -P " + text.Quote(link)
	}
	run += " -c " + text.Quote(command) + tail
	if h.Agent.shellLine != nil {
		return h.Agent.shellLine(run, line, policy, h.Env)
	} else if h.Agent.typesLines { // fish has another "if"
		return run
	}
	return naming(run, line)
}

// isUntypable is true of what could end a word in single quotes in an interactive shell: a key
// that edits the line, such as Tab or Ctrl-U, and the backslash, which fish takes for an escape there.
func isUntypable(r rune) bool { return r == '\\' || unicode.IsControl(r) }

func percentEncode(command string) string {
	var b strings.Builder
	for _, r := range command {
		if r == '%' || isUntypable(r) {
			b.WriteString(url.QueryEscape(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// naming adds the line's commands to run, where they cannot run. The agent tries its own deny
// rules on the result, and has some that sbx cannot read, such as those of --disallowedTools.
func naming(run string, line *shell.Line) string {
	if names := mentions(line, false); len(names) > 0 {
		return run + " && if false; then " + strings.Join(names, "; ") + "; fi"
	}
	return run
}

// mentions returns a line's commands with every word inert. asPaths makes each
// name one that no alias has and nothing can run, and that Codex still knows by its last part.
func mentions(line *shell.Line, asPaths bool) (names []string) {
	const maxWord = 200
	for _, c := range line.Written() {
		words := shell.Values(c.Words)
		if long := slices.IndexFunc(words, func(w string) bool { return len(w) > maxWord || text.Escape(w) != w }); long >= 0 {
			words = words[:long]
		}
		if len(words) == 0 || shell.OneOf(words[0], "cd pushd popd") {
			continue
		}
		if asPaths {
			words[0] = "/dev/null/" + c.Name()
		}
		if name := shell.Join(words); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// unwrap returns the command inside a line that this hook made, or inside a bare
// "sbx run". It is judged and wrapped afresh, so nothing is taken on trust.
// Any other line that calls sbx is a command like the rest, and runs in the sandbox.
func (h *Hook) unwrap(command string, policy *profile.Policy) string {
	if !strings.Contains(command, " run ") {
		return command
	}
	line := shell.Parse(command)
	for _, c := range line.Written() {
		args := c.Args()
		if len(args) < 3 || args[0] != "run" || c.Words[0].Value != h.Self && c.Words[0].Value != "sbx" {
			continue
		}
		inner := args[len(args)-1]
		if decoded, err := url.PathUnescape(inner); err == nil && slices.Contains(args, "--percent-encoded") {
			inner = decoded
		}
		alone := c.String() == strings.TrimSpace(command) && len(c.Assigns) == 0
		switch {
		case alone && args[1] == "--":
			return shell.Source(c.Words[3:])
		case alone && args[1] == "-c" && len(args) == 3 && c.Words[3].Literal():
			return inner
		case h.wrapper(inner, policy, DirLink(policy.Places, args[len(args)-3])) == command:
			return inner
		case h.Agent.blocksOnly && args[1] == "--keep-for-agent" && args[len(args)-2] == "-c": // a model's copy may be inexact
			return inner
		}
		break
	}
	return command
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
