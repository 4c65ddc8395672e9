// Package hook speaks the pre-tool protocols of coding agents, and installs sbx in their settings.
package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/profile"
)

// An Agent is a program that calls hooks.
type Agent string

// The agents.
const (
	Claude Agent = "claude"
	Codex  Agent = "codex"
	Gemini Agent = "gemini"
	Cursor Agent = "cursor"
)

var agents = []Agent{Claude, Codex, Gemini, Cursor}

// ParseAgent reads an agent's name.
func ParseAgent(name string) (Agent, error) {
	if a := Agent(name); slices.Contains(agents, a) {
		return a, nil
	}
	return "", &profile.Error{
		Err:  fmt.Errorf("unknown agent %q: sbx has hooks for claude, codex, gemini and cursor", name),
		Hint: jsonfile.DidYouMean(name, []string{"claude", "codex", "gemini", "cursor", "install", "uninstall"}),
	}
}

// events returns the agent's names for the moments before a tool call and after a person's prompt.
func (a Agent) events() (tool, prompt string) {
	switch a {
	case Gemini:
		return "BeforeTool", "BeforeAgent"
	case Cursor:
		return "preToolUse", "beforeSubmitPrompt"
	}
	return "PreToolUse", "UserPromptSubmit"
}

// shellTool returns the agent's name for the tool that runs commands.
func (a Agent) shellTool() string {
	switch a {
	case Gemini:
		return "run_shell_command"
	case Cursor:
		return "Shell"
	}
	return "Bash"
}

// keepsShellDir reports whether a command starts where the last one ended.
func (a Agent) keepsShellDir() bool { return a == Claude || a == Cursor }

// An Event is what an agent sends. Each fills some of the fields.
type Event struct {
	Name           string   `json:"hook_event_name"`
	Session        string   `json:"session_id"`
	Conversation   string   `json:"conversation_id"`
	Dir            string   `json:"cwd"`
	WorkspaceRoots []string `json:"workspace_roots"`
	Scratchpad     string   `json:"scratchpad_dir"`
	Mode           string   `json:"permission_mode"`
	Prompt         string   `json:"prompt"`
	Subagent       string   `json:"agent_id"`

	Tool   string       `json:"tool_name"`
	CallID string       `json:"tool_use_id"`
	Input  permit.Input `json:"tool_input"`
	MCP    struct {
		Server string `json:"server_name"`
		Tool   string `json:"tool_name"`
	} `json:"mcp_context"`
}

func (e *Event) isCommand() bool {
	return e.Input.Text("command") != "" && (claudeName(e.Tool) == "Bash" || e.Tool == "Monitor")
}

// maxEvent leaves room for the content of a large file.
const maxEvent = 64 << 20

func (a Agent) read(r io.Reader) (*Event, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxEvent+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxEvent {
		return nil, errors.New("the hook's input is larger than 64 MiB")
	}
	var e Event
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, fmt.Errorf("the hook's input is not one JSON object of %s's: %w", a, err)
	}
	tool, prompt := a.events()
	if e.Dir == "" && len(e.WorkspaceRoots) > 0 {
		e.Dir = e.WorkspaceRoots[0]
	}
	switch {
	case e.Name != "" && e.Name != tool && e.Name != prompt:
		return nil, fmt.Errorf("sbx hook %s handles %s and %s, not %.80q", a, tool, prompt, e.Name)
	case !filepath.IsAbs(e.Dir):
		return nil, errors.New(`the hook's input has no absolute "cwd"`)
	case e.Name != prompt && (e.Tool == "" || e.Input == nil):
		return nil, errors.New(`the hook's input needs "tool_name" and "tool_input"`)
	}
	return &e, nil
}

// project returns the directory that the agent was started for, or "" if it does not say.
func (a Agent) project(e *Event, env profile.Environ) string {
	switch a {
	case Claude:
		return env.Get("CLAUDE_PROJECT_DIR")
	case Cursor:
		// Of several roots it is the one that holds the call.
		for _, root := range e.WorkspaceRoots {
			if fspath.Within(filepath.Clean(e.Dir), filepath.Clean(root)) {
				return root
			}
		}
		if len(e.WorkspaceRoots) > 0 {
			return e.WorkspaceRoots[0]
		}
		return env.Get("CURSOR_PROJECT_DIR")
	case Gemini:
		return cmp.Or(env.Get("GEMINI_PROJECT_DIR"), e.Dir) // no command moves either
	}
	// Codex's "cwd" is the model's to choose for each call, but it starts its hooks in the project.
	dir, _ := os.Getwd() // then the conversation's first directory counts
	return dir
}

// ownFiles returns where the agent keeps its plans and notes, which nothing runs.
func (a Agent) ownFiles(e *Event, env profile.Environ, places profile.Places) (own []rules.Pattern) {
	add := func(dir string, glob ...string) {
		if filepath.IsAbs(dir) {
			own = append(own, rules.Pattern{Base: fspath.RealPath(dir), Glob: glob})
		}
	}
	switch a {
	case Claude:
		add(places.ClaudeConfig, "plans", "*.md")
		add(places.ClaudeConfig, "projects", "*", "memory", "**", "*.md")
		add(places.ClaudeConfig, "agent-memory", "**", "*.md")
		add(e.Scratchpad)
	case Gemini:
		add(env.Get("GEMINI_PLANS_DIR"), "*.md")
	}
	return own
}
