// Package permrule parses Claude Code's permission rules, such as Read(.env)
// and WebFetch(domain:example.com).
package permrule

import (
	"errors"
	"strings"
	"unicode"
)

// A List is the list that holds a rule. It changes what the rule may say and
// how far its path reaches.
type List string

// The lists.
const (
	Allow List = "allow"
	Ask   List = "ask"
	Deny  List = "deny"
)

// The tools whose rules also bind the sandbox.
const (
	Read     = "Read"
	Edit     = "Edit"
	WebFetch = "WebFetch"
)

// PathTools are the tools whose rules hold a path. Claude Code matches only the first three.
var PathTools = []string{Read, Edit, "Cd", "Write", "MultiEdit", "NotebookEdit", "Grep", "Glob"}

// ErrURL is the error for a WebFetch rule that holds a URL.
var ErrURL = errors.New("a URL stands where domain:HOST belongs")

// A Rule is Tool or Tool(Content).
type Rule struct {
	// Tool is a tool's current name, or a glob of names.
	Tool string
	// Content is "" if the rule covers every use of the tool.
	Content string
}

// Parse reads one rule of a list.
func Parse(text string, list List) (Rule, error) {
	tool, content, open := strings.Cut(strings.TrimSpace(text), "(")
	content, closed := strings.CutSuffix(content, ")")
	isMCP := strings.HasPrefix(tool, "mcp__")
	switch {
	case tool == "":
		return Rule{}, errors.New("it names no tool")
	case open && !closed:
		return Rule{}, errors.New(`it must end with the closing ")"`)
	case open && strings.TrimSpace(content) == "":
		return Rule{}, errors.New("the parentheses are empty")
	case strings.ContainsFunc(tool, func(r rune) bool { return unicode.IsSpace(r) || r == ')' }):
		return Rule{}, errors.New(`a tool's name holds no space or ")"`)
	case tool[0] != '*' && !unicode.IsUpper(rune(tool[0])) && !strings.Contains(tool, "_"):
		return Rule{}, errors.New("a tool's name starts with a capital letter")
	case list == Allow && strings.Contains(tool, "*") && !namesServer(tool):
		return Rule{}, errors.New(`an allow rule may have "*" in a tool's name only after mcp__SERVER__`)
	case isMCP && open && (list == Allow || !strings.Contains(content, ":")):
		return Rule{}, errors.New("an MCP tool takes parentheses only as (param:value), in deny or ask")
	}
	r := Rule{Tool: tool, Content: content}
	switch tool {
	case "Task":
		r.Tool = "Agent"
	case "KillShell", "KillBash":
		r.Tool = "TaskStop"
	case "Bash":
		switch content {
		case ":*":
			return Rule{}, errors.New(`no command comes before ":*"`)
		case "*":
			r.Content = ""
		}
	case "WebSearch":
		if strings.ContainsAny(content, "*?") {
			return Rule{}, errors.New("WebSearch takes no wildcard")
		}
	case WebFetch:
		if strings.Contains(content, "/") {
			return Rule{}, ErrURL
		} else if open && !strings.HasPrefix(content, "domain:") {
			return Rule{}, errors.New(`WebFetch takes "domain:" and a host`)
		}
	}
	return r, nil
}

// namesServer reports whether a glob starts with a literal mcp__SERVER__.
func namesServer(glob string) bool {
	literal, _, _ := strings.Cut(glob, "*")
	rest, isMCP := strings.CutPrefix(literal, "mcp__")
	return isMCP && strings.Index(rest, "__") > 0
}

// Domain returns the host pattern of a WebFetch(domain:...) rule.
func (r Rule) Domain() (string, bool) {
	domain, ok := strings.CutPrefix(r.Content, "domain:")
	return strings.TrimSpace(domain), ok && r.Tool == WebFetch
}
