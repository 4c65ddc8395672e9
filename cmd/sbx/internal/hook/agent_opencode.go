package hook

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/profile"
)

func init() { register("opencode", opencode) }

func opencode() Agent {
	return Agent{
		title: "OpenCode", program: "opencode",
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit", mcpPrefix: "SERVER_",
		tools: []tool{
			{name: "bash", as: "Bash", params: []string{"workdir"}},
			{name: "read", as: "Read", params: []string{"filePath"}},
			{name: "write", as: "Write", params: []string{"filePath"}},
			{name: "edit", as: "Edit", params: []string{"filePath"}},
			{name: "apply_patch", as: "Edit", params: []string{"patchText"}, patches: true},
			{name: "lsp", as: "LSP"},
			{name: "grep", as: "Grep", search: searcher{filter: "include", takes: oneGlob}},
			{name: "glob", as: "Glob"},
			{name: "webfetch", as: "WebFetch"},
			{name: "websearch", as: "WebSearch"},
			{name: "task", as: "Agent", attached: openCodeMentions},
		},
		project: eventDir, meanings: resolved,
		ownFiles: func(_ *Event, env profile.Environ, places profile.Places) []rules.Pattern {
			data := cmp.Or(env.Get("XDG_DATA_HOME"), places.Home+"/.local/share")
			return slices.Concat(under(places.Workspace, ".opencode", "plans", "*.md"), under(data, "opencode", "plans", "*.md"))
		},

		reply: pluginReply, promptReply: pluginReply,
		shell: reportedShell, settlesCommands: true, takesPath: true,
		// Its permission prompts are no use, as --auto and "always" answer them without the person.
		questions: &questionTool{name: "question", answerEvent: "PostToolUse", question: openCodeQuestion, input: openCodeAsking},
		shellInSettings: func(config string, places profile.Places) string {
			files := []string{config + "/config.json", config + "/opencode.json", config + "/opencode.jsonc"}
			for _, sub := range []string{"", "/.opencode"} {
				for _, dir := range slices.Backward(upwards(places)) {
					files = append(files, dir+sub+"/opencode.json", dir+sub+"/opencode.jsonc")
				}
			}
			return shellIn("shell", files...)
		},
		failsOpen: "with --pure it loads no plugin. Then its commands are still sandboxed, but its file tools are not judged",

		configDir: inHome(".config/opencode", ""),
		userFile:  "plugins/sbx.js", projectFile: ".opencode/plugins/sbx.js",
		companions: func(in Installation, file string) []part {
			settings := filepath.Join(file, "../../opencode.json")
			if fspath.Exists(settings + "c") { // which has the last word
				settings += "c"
			}
			return shellSetting(in, file, settings, "shell")
		},
		script: plugin(`
export const Sbx = async ({ directory: cwd }) => {
  let settings
  return {
    config: async config => { settings = config },
    "shell.env": async (_, { env }) => { env.SBX_WORKSPACE = cwd },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const prompt = parts.filter(part => part.type === "text" && !part.synthetic).map(part => part.text).join("\n")
      const { note } = await prompted({ session_id: sessionID, cwd, prompt })
      if (note) parts.push({ id: "prt" + message.id.slice(3) + "sbx", sessionID, messageID: message.id, type: "text", text: note, synthetic: true })
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const { refusal, input } = await judge({ session_id: sessionID, cwd, tool_name: tool, tool_use_id: callID, tool_input: args ?? {}, sbx_shell: settings?.shell })
      if (refusal) throw new Error(refusal)
      if (input) Object.assign(args, input)
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (tool !== "question") return
      const answer = result.metadata?.answers?.flat().join("\n")
      const { note, reason } = await send({ hook_event_name: "PostToolUse", session_id: sessionID, cwd, tool_name: tool, tool_use_id: callID, tool_input: args, sbx_answer: answer })
      if (note ?? reason) result.output += "\n" + (note ?? reason)
    },
  }
}
`),
		homes: []ownhome.Home{
			{
				Variable: "XDG_CONFIG_HOME", Default: ".config", Sub: "opencode", Shared: true,
				Links:  strings.Fields("AGENTS.md agent agents command commands mode modes plugin plugins skill skills themes tool tools node_modules package.json package-lock.json"),
				Copies: []ownhome.Copy{{Name: "config.json"}, {Name: "opencode.json"}, {Name: "opencode.jsonc"}, {Name: "tui.json"}},
			},
			{Variable: "XDG_DATA_HOME", Default: ".local/share", Sub: "opencode", Shared: true, Links: []string{"auth.json"}, Env: []string{"OPENCODE_DISABLE_AUTOUPDATE=1"}},
			{Variable: "XDG_STATE_HOME", Default: ".local/state", Sub: "opencode", Shared: true, Copies: []ownhome.Copy{{Name: "model.json"}, {Name: "kv.json"}}},
		},
		notes: say("restart any OpenCode that is running", ""),
	}
}

// openCodeMentions returns the files that a subagent is handed because its prompt has @PATH. A relative
// path starts at the top of the repository, or else at the root, so each directory up to there is tried.
func openCodeMentions(e *Event, places profile.Places) (paths []string) {
	mention := regexp.MustCompile(`^\.?[^.]*(\.[^.]+)*`) // a full stop after it is not a part
	ends := func(r rune) bool { return r == '`' || r == ',' || isJavaScriptSpace(r) }
	for word := range strings.FieldsFuncSeq(e.Input.Text("prompt"), ends) {
		for _, rest, found := strings.Cut(word, "@"); found && rest != ""; _, rest, found = strings.Cut(rest, "@") {
			name := fspath.ExpandHome(mention.FindString(rest), places.Home)
			for dir, last := e.Dir, ""; dir != last; dir, last = filepath.Dir(dir), dir {
				if path := fspath.Absolute(dir, name); fspath.Exists(path) && !slices.Contains(paths, path) {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}

// openCodeQuestion returns a call's question, or "" unless it has just one.
func openCodeQuestion(in permit.Input) string {
	var questions []permit.Input
	if json.Unmarshal(in["questions"], &questions) != nil || len(questions) != 1 {
		return ""
	}
	return questions[0].Text("question")
}

func openCodeAsking(question string, choices []string) permit.Input {
	var options []permit.Input
	for _, choice := range choices {
		options = append(options, permit.With("label", choice).With("description", ""))
	}
	one := permit.Input{"options": json.RawMessage(encode(options))}.With("header", "sbx allow").With("question", question)
	return permit.Input{"questions": json.RawMessage(encode([]permit.Input{one}))}
}
