package hook

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"sbx/profile"
)

func init() { register("pi", pi) }

func pi() Agent {
	return Agent{
		title: "Pi", program: "pi",
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit",
		tools: []tool{
			{name: "bash", as: "Bash"},
			{name: "powershell", as: runsOutside},
			{name: "read", as: "Read"},
			{name: "write", as: "Write"},
			{name: "edit", as: "Edit"},
			{name: "grep", as: "Grep", search: searcher{filter: "glob", takes: oneGlob}},
			{name: "find", as: "Glob"},
			{name: "ls", as: "LS"},
		},
		project: eventDir, meanings: respelt(piSpellings),

		reply: pluginReply, promptReply: pluginReply,
		shell: reportedShell, settlesCommands: true, takesPath: true, asks: true,
		shellInSettings: func(config string, places profile.Places) string {
			return shellIn("shellPath", config+"/settings.json", places.Workspace+"/.pi/settings.json")
		},
		failsOpen: "with --no-extensions its commands are still sandboxed, but its file tools are not judged",

		configDir: inHome(".pi/agent", "PI_CODING_AGENT_DIR"),
		userFile:  "extensions/sbx.js", projectFile: ".pi/extensions/sbx.js",
		companions: func(in Installation, file string) []part {
			return shellSetting(in, file, filepath.Join(file, "../../settings.json"), "shellPath")
		},
		script: plugin(`
export default function (pi) {
  const where = ctx => ({ session_id: ctx.sessionManager.getSessionId(), cwd: ctx.cwd })
  pi.on("before_agent_start", async ({ prompt }, ctx) => {
    const { note, message } = await prompted({ ...where(ctx), prompt })
    if (message) ctx.ui.notify(message, "warning")
    if (note) return { message: { customType: "sbx", content: note, display: false } }
  })
  pi.on("tool_call", async ({ toolName, toolCallId, input }, ctx) => {
    const event = { ...where(ctx), tool_name: toolName, tool_use_id: toolCallId, tool_input: input, sbx_shell: pi.getSettings().shellPath }
    const { refusal, input: changed } = await judge(event, question => ctx.hasUI ? ctx.ui.confirm("Allow it?", question) : undefined)
    if (refusal) return { block: true, reason: refusal }
    if (changed) Object.assign(input, changed)
  })
}
`),
		notes: say("restart any Pi that is running; it loads a project's extensions only once you trust the project", ""),
	}
}

// piSpellings returns what Pi tries in place of a file that is missing: the names that macOS gives to screenshots.
func piSpellings(given string) (paths []string) {
	plain := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Zs, r) && r != '\u1680' {
			return ' '
		}
		return r
	}, given)
	noon := regexp.MustCompile(`(?i) ([AP]M\.)`)
	spellings := []string{given, plain, strings.TrimPrefix(given, "@")}
	if u, err := url.Parse(given); err == nil && u.Scheme == "file" {
		spellings = append(spellings, piSpellings(u.Path)...)
	}
	for _, path := range slices.Compact(spellings) {
		curly := strings.ReplaceAll(path, "'", "\u2019")
		paths = append(paths, path, noon.ReplaceAllString(path, "\u202f$1"), norm.NFD.String(path), curly, norm.NFD.String(curly))
	}
	return paths
}
