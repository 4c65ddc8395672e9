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
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/profile"
)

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

	// Tool is the agent's name for it, and known is what sbx knows of it.
	Tool   string `json:"tool_name"`
	known  tool
	CallID string       `json:"tool_use_id"`
	Input  permit.Input `json:"tool_input"`
	MCP    struct {
		Server string `json:"server_name"`
		Tool   string `json:"tool_name"`
	} `json:"mcp_context"`
	// Shell is the program that the agent gives commands to. Only sbx's own plugins say.
	Shell string `json:"sbx_shell"`
	// Answer is the choice that a person has made, after a call of a [questionTool].
	Answer string `json:"sbx_answer"`
	// opensTurn marks the first call after a prompt of which the hook has not heard.
	opensTurn bool
}

func (e *Event) isCommand() bool {
	return e.Input.Text("command") != "" && (e.known.as == "Bash" || e.known.as == "Monitor")
}

// maxEvent leaves room for the content of a large file.
const maxEvent = 64 << 20

// read returns the event, and makes h.Agent the agent that has sent it.
func (h *Hook) read(r io.Reader) (*Event, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxEvent+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxEvent {
		return nil, errors.New("the hook's input is larger than 64 MiB")
	}
	var fields permit.Input
	var e Event
	if err = json.Unmarshal(data, &fields); err == nil {
		h.Agent = h.caller(fields)
		err = json.Unmarshal(data, &e)
	}
	a := h.Agent
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); a.decode != nil && fields != nil && (err == nil || mistyped) {
		err = a.decode(fields, &e, h.Env)
	}
	if err != nil {
		return nil, fmt.Errorf("the hook's input is not one JSON object of %s's: %w", a, err)
	}
	tool, prompt := a.toolEvent, a.promptEvent
	e.known = a.tool(e.Tool)
	if e.Dir == "" && len(e.WorkspaceRoots) > 0 {
		e.Dir = e.WorkspaceRoots[0]
	}
	switch {
	case a.isAnswer(&e):
	case e.Name != "" && e.Name != tool && e.Name != prompt:
		return nil, fmt.Errorf("sbx hook %s handles %s, not %.80q", a, strings.TrimSuffix(tool+" and "+prompt, " and "), e.Name)
	case !filepath.IsAbs(e.Dir):
		return nil, errors.New(`the hook's input has no absolute "cwd"`)
	case !a.isPrompt(&e) && (e.Tool == "" || e.Input == nil):
		return nil, errors.New(`the hook's input needs "tool_name" and "tool_input"`)
	}
	return &e, nil
}

func (a *Agent) isPrompt(e *Event) bool { return e.Name != "" && e.Name == a.promptEvent }

// caller returns the agent that has sent an event, which need not be the one that the hook was installed for.
func (h *Hook) caller(event permit.Input) *Agent {
	// Started from another agent's shell, Claude Code has that one's variables too.
	if session := h.Env.Get(sessionVariable); session != "" && session == event.Text("session_id") {
		return h.Agent
	}
	for _, a := range agents() {
		if slices.Contains(a.borrows, h.Agent.Name) && a.isCaller(event, h.Env) {
			return a
		}
	}
	return h.Agent
}

// object returns a member of an event, or nil if that is no object.
func object(event permit.Input, name string) (in permit.Input) {
	_ = json.Unmarshal(event[name], &in) // the caller needs an object
	return in
}

// eventDir is the project of an agent that never leaves it.
func eventDir(e *Event, _ profile.Environ) string { return e.Dir }

// hookDir is the project of an agent that starts its hooks there.
func hookDir(*Event, profile.Environ) string {
	dir, _ := os.Getwd() // then the conversation's first directory counts
	return dir
}

// root returns the one of an editor's folders that holds the call, or else the first, or "".
func (e *Event) root() string {
	for _, root := range e.WorkspaceRoots {
		if fspath.Within(filepath.Clean(e.Dir), filepath.Clean(root)) {
			return root
		}
	}
	return cmp.Or(e.WorkspaceRoots...)
}
