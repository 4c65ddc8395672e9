// Package permit decides whether an agent may make a tool call: by the
// permission rules, the sandbox's own rules, the mode and the reviewer.
package permit

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"sbx/internal/shell"
)

// A Kind is the family of rules that governs a tool.
type Kind string

// The kinds. A tool of no kind is governed by its own name alone.
const (
	Bash     Kind = "Bash"
	Read     Kind = "Read"
	Edit     Kind = "Edit"
	WebFetch Kind = "WebFetch"
)

// Input holds a call's parameters.
type Input map[string]json.RawMessage

// Text returns a parameter that is a string, or "".
func (in Input) Text(name string) string {
	var s string
	_ = json.Unmarshal(in[name], &s) // any other type gives ""
	return s
}

// With returns the input of one string parameter.
func With(name, value string) Input {
	data, _ := json.Marshal(value) // a string cannot fail
	return Input{name: data}
}

// With returns a copy of in with one string parameter set.
func (in Input) With(name, value string) Input {
	changed := Input{}
	maps.Copy(changed, in)
	maps.Copy(changed, With(name, value))
	return changed
}

// scalar returns a parameter that is a string, a number or a boolean.
func (in Input) scalar(name string) (string, bool) {
	raw := string(in[name])
	if strings.HasPrefix(raw, `"`) {
		return in.Text(name), true
	}
	return raw, raw != "" && raw != "null" && raw[0] != '{' && raw[0] != '['
}

// A Call is one use of a tool, under Claude Code's name for it.
type Call struct {
	Tool string
	// Subject is the command, path, URL or name that the call is about.
	Subject string
	Input   Input
	// implied marks a call that stands for a path or URL in another tool's input. Rules about its tool as a whole do not apply.
	implied bool
}

// Kind returns the family of the call's tool.
func (c Call) Kind() Kind {
	switch {
	case c.Tool == "Bash", c.Tool == "Monitor" && c.Subject != "":
		return Bash
	case shell.OneOf(c.Tool, "Read Grep Glob LS NotebookRead LSP"):
		return Read
	case shell.OneOf(c.Tool, "Edit Write MultiEdit NotebookEdit"):
		return Edit
	case c.Tool == "WebFetch":
		return WebFetch
	}
	return ""
}

// MainField returns the parameter that holds a tool's subject, or "".
func MainField(tool string) string {
	switch tool {
	case "Bash", "Monitor", "PowerShell":
		return "command"
	case "Read", "Edit", "Write", "MultiEdit":
		return "file_path"
	case "NotebookEdit", "NotebookRead":
		return "notebook_path"
	case "LSP":
		return "filePath"
	case "Grep", "Glob", "LS", "Cd":
		return "path"
	case "WebFetch":
		return "url"
	case "WebSearch":
		return "query"
	case "Agent":
		return "subagent_type"
	case "Skill":
		return "skill"
	}
	return ""
}

// NewCall reads a call as Claude Code spells it.
func NewCall(tool string, input Input) (Call, error) {
	switch tool {
	case "Task":
		tool = "Agent"
	case "KillShell", "KillBash":
		tool = "TaskStop"
	}
	if strings.HasPrefix(tool, "mcp__") {
		tool = strings.NewReplacer(".", "_", " ", "_").Replace(tool)
	}
	c := Call{Tool: tool, Input: input}
	if field := MainField(tool); field != "" {
		c.Subject = input.Text(field)
		_, given := input.scalar(field)
		mistyped := c.Subject == "" && len(input[field]) > 0 && !shell.OneOf(string(input[field]), `"" null`)
		required := c.Kind() != "" && !shell.OneOf(tool, "Grep Glob LS")
		missing := !given || c.Subject == "" && c.Kind() != Bash
		if mistyped || required && missing {
			return c, fmt.Errorf("a %s call needs %q, as a string", tool, field)
		}
	}
	return c, nil
}

// Unsandboxed reports whether the call asks to run outside the sandbox.
func (c Call) Unsandboxed() bool {
	value, _ := c.Input.scalar("dangerouslyDisableSandbox")
	return c.Kind() == Bash && value == "true"
}
