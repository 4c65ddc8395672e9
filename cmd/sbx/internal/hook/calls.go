package hook

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/permit"
	"sbx/profile"
)

// calls translates an event into one call for each thing that it acts on.
func (a *Agent) calls(e *Event, policy *profile.Policy) ([]permit.Call, error) {
	tools := []string{e.known.as}
	if e.MCP.Server != "" {
		tools = []string{"mcp__" + e.MCP.Server + "__" + e.MCP.Tool}
	} else if names := a.mcpNames(e, policy); names != nil {
		tools = names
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
	if e.known.attached != nil {
		for _, path := range e.known.attached(e, policy.Places) {
			c, err := permit.NewCall("Read", permit.With("file_path", path))
			if err != nil {
				return nil, err
			}
			calls = append(calls, c)
		}
	}
	return calls, nil
}

// mcpNames returns Claude Code's names for what may be an MCP tool. The agent's own does not say, or not
// plainly, which server that is on, so there is one for each server that fits and that a rule restricts.
func (a *Agent) mcpNames(e *Event, policy *profile.Policy) (names []string) {
	if a.mcpPrefix == "" || e.known.as != e.Tool {
		return nil
	}
	servers := []string{"unknown"}
	for _, r := range slices.Concat(policy.Permissions.Deny, policy.Permissions.Ask) {
		if rest, ok := strings.CutPrefix(r.Tool, "mcp__"); ok {
			server, _, _ := strings.Cut(rest, "__")
			servers = append(servers, server)
		}
	}
	for _, server := range servers {
		if tool, ok := strings.CutPrefix(e.Tool, strings.Replace(a.mcpPrefix, "SERVER", server, 1)); ok {
			names = append(names, "mcp__"+server+"__"+tool)
		}
	}
	return names
}

// subjects returns the event's input with each of its paths or URLs in turn under Claude Code's name.
func (a *Agent) subjects(e *Event, tool string) (inputs []permit.Input, err error) {
	in, field := e.Input, permit.MainField(tool)
	var values []string
	subjects := e.known.subjects
	if e.known.patches {
		subjects = patchedFiles
	}
	switch kind := (permit.Call{Tool: tool}).Kind(); {
	case subjects != nil:
		values, err = subjects(e)
		if err == nil && a.meanings != nil && (kind == permit.Read || kind == permit.Edit) {
			values, err = readings(e, a.meanings, values)
		}
	case field == "path":
		dirs := e.given()
		if e.known.params == nil {
			dirs = e.given("path")
		}
		if dirs == nil {
			dirs = []string{"."}
		}
		values, err = readings(e, a.meanings, dirs)
	case kind == permit.Read || kind == permit.Edit:
		values, err = readings(e, a.meanings, e.given(field, "path"))
	case kind == permit.WebFetch:
		values = e.given(field)
	}
	if err != nil || values == nil {
		return []permit.Input{in}, err
	}
	for _, value := range values {
		if tool == "Glob" {
			value = searchRoot(value, cmp.Or(in.Text("pattern"), in.Text("glob_pattern"), in.Text("filePattern"), in.Text("query")))
		}
		inputs = append(inputs, in.With(field, value))
	}
	return inputs, nil
}

// isJavaScriptSpace is \s, by which Gemini CLI splits URLs and Claude Code trims paths.
func isJavaScriptSpace(r rune) bool { return unicode.IsSpace(r) && r != '\u0085' || r == '\ufeff' }

// patchedFiles is the subjects of a tool that takes a patch in Codex's format.
func patchedFiles(e *Event) (files []string, err error) {
	for line := range strings.Lines(strings.Join(e.given(), "\n")) {
		header, file, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch header {
		case "*** Add File", "*** Update File", "*** Delete File", "*** Move to":
			files = append(files, strings.TrimPrefix(file, " "), strings.TrimFunc(file, isJavaScriptSpace))
		}
	}
	if files == nil {
		return nil, errors.New("the patch names no file")
	}
	return slices.Compact(files), nil
}

// movedPatch returns a patch with other paths for the files that it adds or changes. One that it deletes or renames keeps its path.
func movedPatch(patch string, move func(path string) string) string {
	lines := strings.Split(patch, "\n")
	for i, line := range lines {
		header, file, _ := strings.Cut(line, ": ")
		renames := i+1 < len(lines) && strings.Contains(lines[i+1], "*** Move to")
		if header == "*** Add File" || header == "*** Update File" && !renames {
			lines[i] = header + ": " + move(file)
		}
	}
	return strings.Join(lines, "\n")
}

// urlsInText is the subjects of a tool that fetches every URL in its parameters.
func urlsInText(e *Event) (urls []string, err error) {
	for word := range strings.FieldsFuncSeq(strings.Join(e.given(), " "), isJavaScriptSpace) {
		if strings.Contains(word, "://") {
			urls = append(urls, word)
		}
	}
	if urls == nil {
		return nil, errors.New(e.Tool + " names no URL")
	}
	return urls, nil
}
