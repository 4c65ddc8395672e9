package hook

import (
	"slices"
	"strings"

	"sbx/profile"
)

func init() { register("amp", amp) }

func amp() Agent {
	return Agent{
		title: "Amp", program: "amp",
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit",
		tools: []tool{
			{name: "Bash", as: "Bash", params: []string{"dir", "workdir", "cwd"}}, // the plugin gives each of its shell tools this shape
			{name: "create_file", as: "Write"},
			{name: "edit_file", as: "Edit"},
			{name: "undo_edit", as: "Edit"},
			{name: "delete_file", as: "Edit", removes: true},
			{name: "apply_patch", as: "Edit", params: []string{"patchText"}, patches: true},
			{name: "Grep", as: "Grep", search: searcher{foldsCase: true}},
			{name: "glob", as: "Glob"},
			{name: "read_web_page", as: "WebFetch"},
			{name: "web_search", as: "WebSearch"},
			{name: "repl", as: runsOutside},
			{name: "load_plugin", as: runsOutside},
		},
		project: eventDir, meanings: resolved,

		reply: pluginReply, promptReply: pluginReply,
		settlesCommands: true, asks: true, takesPath: true,
		failsOpen: "if the plugin does not load, its commands run with no sandbox",

		configDir: inHome(".config/amp", ""),
		userFile:  "plugins/sbx.ts", projectFile: ".amp/plugins/sbx.ts",
		settingsPaths: func(config string, policy *profile.Policy, _ profile.Environ) (paths []string) {
			for _, dir := range []string{config, policy.Places.Workspace + "/.amp"} {
				paths = slices.Concat(paths, matching(dir, "plugins/*.[jt]s"), matching(dir, "plugins/*/*.[jt]s"))
			}
			return paths
		},
		isHook: func(_, text string) bool { return strings.Contains(text, "tool.call") },
		script: plugin(`
export default function (amp) {
  const where = thread => {
    const root = amp.system.workspaceRoot
    return { session_id: thread.id, cwd: root ? amp.helpers.filePathFromURI(root) : process.cwd() }
  }
  amp.on("agent.start", async ({ thread, message }) => {
    const { note } = await prompted({ ...where(thread), prompt: message })
    return note ? { message: { content: note, display: false } } : {}
  })
  amp.on("tool.call", async (call, ctx) => {
    const command = call.input.cmd ?? call.input.command // for a shell tool that the helper has yet to learn of
    const shell = amp.helpers.shellCommandFromToolCall(call) ?? (/shell|bash/i.test(call.tool) && !call.tool.startsWith("mcp__") && command ? { command } : null)
    const event = { ...where(call.thread), tool_name: shell ? "Bash" : call.tool, tool_use_id: call.toolUseID, tool_input: shell ? { ...call.input, ...shell } : call.input }
    // The question is shown as Markdown, so it is indented as code.
    const { refusal, input } = await judge(event, question => ctx.ui.confirm({ title: "Allow it?", message: question.replace(/^/gm, "    ") }))
    if (refusal) return { action: "reject-and-continue", message: refusal }
    if (!shell) return input ? { action: "modify", input } : { action: "allow" }
    const params = ["cmd", "command"].filter(name => name in call.input)
    if (!input || params.length === 0) return { action: "reject-and-continue", message: "sbx cannot put this tool's command in the sandbox" }
    return { action: "modify", input: { ...call.input, ...Object.fromEntries(params.map(name => [name, input.command])) } }
  })
}
`),
		notes: say("restart any Amp that is running", ""),
	}
}
