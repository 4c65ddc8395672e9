package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/permit"
	"sbx/profile"
)

// claudeName returns Claude Code's name, which is the one that rules use, for another agent's tool.
func claudeName(tool string) string {
	switch tool {
	case "run_shell_command", "Shell":
		return "Bash"
	case "read_file", "view_image":
		return "Read"
	case "write_file":
		return "Write"
	case "replace", "apply_patch", "Delete", "StrReplace":
		return "Edit"
	case "grep_search", "search_file_content", "read_many_files":
		return "Grep"
	case "glob":
		return "Glob"
	case "list_directory":
		return "LS"
	case "web_fetch":
		return "WebFetch"
	case "google_web_search":
		return "WebSearch"
	case "invoke_agent", "spawn_agent":
		return "Agent"
	}
	return tool
}

// calls translates an event into one call for each thing that it acts on.
func (a Agent) calls(e *Event, policy *profile.Policy) ([]permit.Call, error) {
	tools := []string{claudeName(e.Tool)}
	if name, ok := strings.CutPrefix(e.Tool, "MCP:"); ok {
		tools = onAnyServer(name, policy)
	} else if e.MCP.Server != "" {
		tools = []string{"mcp__" + e.MCP.Server + "__" + e.MCP.Tool}
	}
	inputs, err := a.subjects(e, tools[0])
	if err != nil {
		return nil, err
	}
	var calls []permit.Call
	for _, tool := range tools {
		for _, input := range inputs {
			c, err := permit.NewCall(tool, input)
			if err != nil {
				return nil, err
			}
			calls = append(calls, c)
		}
	}
	return calls, nil
}

// onAnyServer names an MCP tool whose server the agent does not tell, once for each server that a rule restricts.
func onAnyServer(tool string, policy *profile.Policy) []string {
	names := []string{"mcp__unknown__" + tool}
	for _, r := range slices.Concat(policy.Permissions.Deny, policy.Permissions.Ask) {
		if rest, ok := strings.CutPrefix(r.Tool, "mcp__"); ok {
			server, _, _ := strings.Cut(rest, "__")
			names = append(names, "mcp__"+server+"__"+tool)
		}
	}
	return names
}

// subjects returns the event's input with each of its paths or URLs in turn under Claude Code's name.
func (a Agent) subjects(e *Event, tool string) (inputs []permit.Input, err error) {
	in, field := e.Input, permit.MainField(tool)
	var values []string
	switch kind := (permit.Call{Tool: tool}).Kind(); {
	case e.Tool == "apply_patch":
		if values = patchedFiles(cmp.Or(in.Text("command"), in.Text("input"))); values == nil {
			return nil, errors.New("the patch names no file")
		}
	case e.Tool == "web_fetch":
		for word := range strings.FieldsFuncSeq(in.Text("url")+" "+in.Text("prompt"), isJavaScriptSpace) {
			if strings.Contains(word, "://") {
				values = append(values, word)
			}
		}
		if values == nil {
			return nil, errors.New("web_fetch names no URL")
		}
	case e.Tool == "read_many_files":
		if err := json.Unmarshal(in["include"], &values); err != nil || len(values) == 0 {
			return nil, fmt.Errorf(`%s needs "include", as a list of strings`, e.Tool)
		}
		for i, pattern := range values {
			values[i] = searchRoot(".", pattern)
		}
	case field == "path":
		values, err = a.meanings(e, a.searchDirs(in))
	case kind == permit.Read || kind == permit.Edit:
		values, err = a.meanings(e, nonEmpty(in.Text(field), in.Text("path")))
	}
	if err != nil || values == nil {
		return []permit.Input{in}, err
	}
	for _, value := range values {
		if tool == "Glob" {
			value = searchRoot(value, cmp.Or(in.Text("pattern"), in.Text("glob_pattern")))
		}
		inputs = append(inputs, in.With(field, value))
	}
	return inputs, nil
}

// isJavaScriptSpace is \s, by which Gemini CLI splits URLs and Claude Code trims paths.
func isJavaScriptSpace(r rune) bool { return unicode.IsSpace(r) && r != '\u0085' || r == '\ufeff' }

func patchedFiles(patch string) (files []string) {
	for line := range strings.Lines(patch) {
		header, file, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch header {
		case "*** Add File", "*** Update File", "*** Delete File", "*** Move to":
			files = append(files, file)
		}
	}
	return files
}
