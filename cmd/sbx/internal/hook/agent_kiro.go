package hook

import (
	"errors"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/profile"
)

// Kiro CLI has hooks only in the definition of an agent, so installing makes one.
func init() { register("kiro", kiro) }

func kiro() Agent {
	return Agent{
		title: "Kiro CLI", program: "kiro-cli",
		toolEvent: "preToolUse", promptEvent: "userPromptSubmit", mcpPrefix: "@SERVER/",
		tools: []tool{
			{name: "execute_bash", as: "Bash", params: []string{"working_dir"}},
			{name: "shell", as: "Bash", params: []string{"working_dir"}},
			{name: "fs_read", as: "Read", params: kiroParams},
			{name: "read", as: "Read", params: kiroParams},
			{name: "fs_write", as: "Edit"},
			{name: "write", as: "Edit"},
			{name: "grep", as: "Grep", search: searcher{foldsCase: true}},
			{name: "glob", as: "Glob"},
			{name: "web_fetch", as: "WebFetch"},
			{name: "use_aws", as: runsOutside},
			{name: "aws", as: runsOutside},
			// Subagents run no hooks.
			{name: "use_subagent", as: runsOutside},
			{name: "subagent", as: runsOutside},
			{name: "delegate", as: runsOutside},
		},
		project: eventDir, meanings: resolved,

		promptReply: func(_ string, o outcome) Reply { return Reply(o.note) },
		blocksOnly:  true, settlesCommands: true,
		failsOpen: "it runs a call whose hook is late or cannot be started, and under any other of its agents it runs no hook of sbx's",

		configDir: inHome(".kiro", ""),
		userFile:  "agents/sbx.json", projectFile: ".kiro/agents/sbx.json", dedicated: true, ungrouped: true,
		prepare: func(_ Installation, doc *jsonfile.Document, h *handler) error {
			h.Type, h.Timeout, h.TimeoutMS = "", 0, agentTimeout.Milliseconds()
			doc.Default("name", hujson.String("sbx"))
			if doc.Has("tools") {
				return nil
			}
			return doc.Append([]string{"tools"}, hujson.String("*"))
		},
		checkInUse: func(config string, _ profile.Places) error {
			if doc, err := jsonfile.Read(config + "/settings/cli.json"); err == nil && jsonfile.Literal(doc.Find("chat.defaultAgent")) == "sbx" {
				return nil
			}
			return &profile.Error{Err: errors.New("its commands are sandboxed only under --agent sbx"), Hint: "run `kiro-cli settings chat.defaultAgent sbx`"}
		},
		notes: say("Kiro CLI cannot be given another command, so the model sends each one twice", ""),
	}
}

var kiroParams = []string{"operations", "path", "image_paths"}
