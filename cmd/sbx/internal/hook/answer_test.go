package hook_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	_ "unsafe" // for go:linkname

	"sbx/cmd/sbx/internal/hook"
	"sbx/internal/fspath"
	"sbx/profile"
)

// managedDir is where [profile.Load] looks for managed settings, in place of the system's directory.
//
//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func init() { managedDir = "$HOME/managed" }

const settings = `{
	"permissions": {
		"allow": ["Bash(echo:*)", "Bash(docker ps:*)"],
		"ask": ["Bash(git push:*)"],
		"deny": ["Bash(curl:*)", "Read(~/project/private.txt)"]
	},
	"sandbox": {"excludedCommands": ["docker:*"]}
}`

// A project is a workspace in a throwaway home, with an agent's hook.
type project struct {
	*hook.Hook
	t   *testing.T
	dir string
}

func newProject(t *testing.T, agent string) project {
	t.Helper()
	home := fspath.RealPath(t.TempDir())
	dir, self := home+"/project", home+"/bin/sbx"
	for path, content := range map[string]string{home + "/.config/sbx/settings.json": settings, dir + "/private.txt": "", self: ""} {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	t.Chdir(dir) // Codex starts its hooks in the project
	env := profile.Environ{"HOME=" + home, "TMPDIR=" + home + "/tmp", "GEMINI_CLI_SYSTEM_SETTINGS_PATH=" + home + "/managed/gemini.json"}
	if agent == "claude" {
		env = append(env, "CLAUDE_PROJECT_DIR="+dir, hook.PrefixVariable+"="+self, "CLAUDE_CODE_SESSION_ID=one")
	}
	facts, err := hook.ParseAgent(agent)
	must(t, err)
	return project{&hook.Hook{Agent: facts, Env: env, Self: self, SetPatience: func(time.Duration) {}}, t, dir}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dialects gives each agent's names, and the places in a reply's JSON that it reads.
var dialects = map[string]struct{ event, shell, read, verdict, reason, input string }{
	"claude": {"PreToolUse", "Bash", "Read", "hookSpecificOutput.permissionDecision", "hookSpecificOutput.permissionDecisionReason", "hookSpecificOutput.updatedInput"},
	"codex":  {"PreToolUse", "Bash", "view_image", "hookSpecificOutput.permissionDecision", "hookSpecificOutput.permissionDecisionReason", "hookSpecificOutput.updatedInput"},
	"gemini": {"BeforeTool", "run_shell_command", "read_file", "decision", "reason", "hookSpecificOutput.tool_input"},
	"cursor": {"preToolUse", "Shell", "Read", "permission", "agent_message", "updated_input"},
}

// An answer is what the agent finds in a reply. command is "" if the call is not rewritten.
type answer struct{ verdict, reason, command string }

func (p project) call(tool string, input map[string]any) answer {
	p.t.Helper()
	d := dialects[p.Agent.Name]
	event, err := json.Marshal(map[string]any{"hook_event_name": d.event, "session_id": "one", "cwd": p.dir, "tool_name": tool, "tool_input": input})
	must(p.t, err)
	reply, err := p.Answer(strings.NewReader(string(event)))
	must(p.t, err)
	if reply == nil {
		return answer{}
	}
	field := func(path string) string {
		var value any
		must(p.t, json.Unmarshal(reply, &value))
		for key := range strings.SplitSeq(path, ".") {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		text, _ := value.(string)
		return text
	}
	return answer{field(d.verdict), field(d.reason), field(d.input + ".command")}
}

func (p project) command(line string) answer {
	p.t.Helper()
	return p.call(dialects[p.Agent.Name].shell, map[string]any{"command": line})
}

func TestAnswerToACommand(t *testing.T) {
	for _, tt := range []struct {
		agent                    string
		command, verdict, reason string
		wrapped                  bool
	}{
		{"claude", "echo hi", "allow", "", false},
		{"claude", "docker ps", "allow", "", false},
		{"claude", "git push", "ask", "Bash(git push:*)", false},
		{"claude", "curl --version", "deny", "Bash(curl:*)", false},
		{"claude", "echo hi && curl --version", "deny", "Bash(curl:*)", false},
		{"codex", "echo hi", "allow", "", true},
		{"codex", "docker ps", "allow", "", true},
		{"codex", "git push", "deny", "cannot ask for in codex", false},
		{"codex", "curl --version", "deny", "Bash(curl:*)", false},
		{"gemini", "echo hi", "", "", true},
		{"gemini", "docker ps", "", "", true},
		{"gemini", "git push", "deny", "cannot ask for in gemini", false},
		{"gemini", "curl --version", "deny", "Bash(curl:*)", false},
		{"cursor", "echo hi", "allow", "", true},
		{"cursor", "docker ps", "allow", "", true},
		{"cursor", "git push", "deny", "cannot ask for in cursor", false},
		{"cursor", "curl --version", "deny", "Bash(curl:*)", false},
	} {
		t.Run(fmt.Sprint(tt.agent, " ", tt.command), func(t *testing.T) {
			p := newProject(t, tt.agent)
			got := p.command(tt.command)
			if got.verdict != tt.verdict || !strings.Contains(got.reason, tt.reason) {
				t.Errorf("got %q for the reason %q, want %q for %q", got.verdict, got.reason, tt.verdict, tt.reason)
			}
			if !tt.wrapped {
				if got.command != "" && got.command != tt.command {
					t.Errorf("the command became %q", got.command)
				}
				return
			}
			if !strings.Contains(got.command, p.Self) || !strings.Contains(got.command, " run --keep-for-agent --workspace ") || !strings.Contains(got.command, " -c '"+tt.command+"'") {
				t.Errorf("%q does not give the command to sbx run", got.command)
			}
			if again := p.command(got.command); again != got {
				t.Errorf("the wrapped line gives %q, want %q", again, got)
			}
		})
	}
}

func TestAnswerToARead(t *testing.T) {
	for agent, d := range dialects {
		t.Run(agent, func(t *testing.T) {
			p := newProject(t, agent)
			for name, want := range map[string]string{"public.txt": "", "private.txt": "deny", "src/../private.txt": "deny"} {
				if got := p.call(d.read, map[string]any{"file_path": p.dir + "/" + name}); got.verdict != want {
					t.Errorf("%s gives %q, want the verdict %q", name, got, want)
				}
			}
		})
	}
}

func TestMalformedInputIsAnError(t *testing.T) {
	const call = `"tool_name": "TOOL", "tool_input": {"command": "echo hi"}`
	for agent, d := range dialects {
		t.Run(agent, func(t *testing.T) {
			p := newProject(t, agent)
			for _, tt := range []struct{ name, input, want string }{
				{"well formed", `{"cwd": "DIR", ` + call + `}`, ""},
				{"empty", ``, "not one JSON object"},
				{"cut short", `{"cwd": "DIR", ` + call, "not one JSON object"},
				{"two objects", `{"cwd": "DIR", ` + call + `} {}`, "not one JSON object"},
				{"input as text", `{"cwd": "DIR", "tool_name": "TOOL", "tool_input": "echo hi"}`, "not one JSON object"},
				{"another event", `{"hook_event_name": "Stop", "cwd": "DIR", ` + call + `}`, `not "Stop"`},
				{"relative directory", `{"cwd": "project", ` + call + `}`, `no absolute "cwd"`},
				{"no input", `{"cwd": "DIR", "tool_name": "TOOL"}`, `"tool_input"`},
				{"command as a number", `{"cwd": "DIR", "tool_name": "TOOL", "tool_input": {"command": 1}}`, "command"},
			} {
				reply, err := p.Answer(strings.NewReader(strings.NewReplacer("DIR", p.dir, "TOOL", d.shell).Replace(tt.input)))
				if (err == nil) != (tt.want == "") || (reply == nil) == (err == nil) || err != nil && !strings.Contains(err.Error(), tt.want) {
					t.Errorf("%s: got %+v and the error %v, want the error %q", tt.name, reply, err, tt.want)
				}
			}
		})
	}
}
