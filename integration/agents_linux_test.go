package integration

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestEveryAgentsProtocol(t *testing.T) {
	t.Parallel()
	need(t, "node")
	for key := range protocols {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.write("~/.config/sbx/settings.json", `{"permissions": {"allow": ["Bash"], "deny": ["Bash(git push *)", "mcp__db__drop"]}}`)
			secret := w.write("~/.aws/credentials", "hunter2")
			a := w.standIn(key)
			t.Cleanup(func() { w.sbx("stop", "--all") })

			prompted := a.call(a, "", nil)
			first := a.propose("echo \"it's\" $SBX > made\nsleep 600 >/dev/null 2>&1 & echo $! > pid; touch ~/escaped")
			a.carryOut(first).fails().says("sbx allow write")
			second := a.propose("kill $(cat pid) && cat made")
			a.carryOut(second).ok().out("it's 1")
			if notes := prompted.Note + first.Note + second.Note; prompted.Refusal != "" || !a.silent && strings.Count(notes, "Writable: "+w.project) != 1 {
				t.Errorf("the prompt gave %+v, and the model was told %q", prompted, notes)
			}
			w.sbx("diff").ok().out("made")
			if w.exists("~/escaped") {
				t.Error("the command left the sandbox")
			}

			a.refuses(a.propose("true && git push"), "Bash(git push *)")
			a.refuses(a.use(a.readTool, secret), "credential store")
			a.refuses(a.use(a.writeTool, w.path("~/escaped")), "not in allowWrite")
			a.refuses(a.call(a, a.mcp, fields{}), "mcp__db__drop")
			a.accepts(a.use(a.writeTool, w.path("new")))
			eventually(t, "no placeholder is left", func() bool { return !w.exists(".sbx.json") })
			w.write(".sbx.json", `{"permissions": 1}`)
			a.refuses(a.use(a.readTool, w.path("made")), ".sbx.json")
		})
	}
}

func TestAgentsAskAboutAllow(t *testing.T) {
	t.Parallel()
	need(t, "node")
	for _, key := range []string{"copilot", "vscode", "qwen", "pi", "amp", "opencode", "crush"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			a := w.standIn(key)
			re := a.propose("sbx allow host allowed.test")
			switch {
			case !a.asks:
				a.refuses(re, "in a terminal of their own")
				return
			case re.Question == "": // its plugin asks
				a.refuses(re, "Nobody could be asked")
				w.env = append(w.env, "ANSWER=no")
				a.refuses(a.propose("sbx allow host other.test"), "said no")
				w.sbx("allow", "--list").ok().lacks(".test")
				w.env = append(w.env, "ANSWER=yes")
				a.refuses(a.propose("sbx allow host allowed.test"), "Allowed host allowed.test")
			default:
				// The line that a yes runs is a question again if the model sends it, and opens nothing else.
				other := strings.Replace(re.Command, "allowed.test", "other.test", 1)
				if again := a.propose(other); !strings.Contains(re.Question, "connect to allowed.test") || !strings.Contains(again.Question, "connect to other.test") {
					t.Errorf("the questions are %q and %q", re.Question, again.Question)
				}
				a.carryOut(reaction{Command: other}).exit(125).says("has changed")
				a.carryOut(re).ok()
			}
			w.sbx("allow", "--list").ok().out("allowed.test").lacks("other.test")
		})
	}
}

func TestApprovedCommandStaysInTheSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write(".sbx.json", `{"permissions": {"ask": ["Bash(touch *)"]}}`)
	a := w.standIn("copilot")
	t.Cleanup(func() { w.sbx("stop", "--all") })
	asked := a.propose("touch made ~/escaped")
	// Only Claude Code's tool has a way to ask for no sandbox.
	plain := a.call(a, "Bash", fields{"command": "mkdir ~/escaped", "dangerouslyDisableSandbox": true})
	for _, re := range []reaction{asked, plain} {
		a.carryOut(re).fails().says("Read-only file system")
	}
	if asked.Question == "" || !w.exists("made") {
		t.Errorf("got %+v, and the project holds %s", asked, w.list("."))
	}
}

func TestAgentsPathsAreJudgedAsTheyReadThem(t *testing.T) {
	t.Parallel()
	need(t, "node")
	w := newWorld(t)
	secret := w.write("~/.aws/credentials", "hunter2")
	w.write(".sbx.json", `{"sandbox": {"network": {"deniedDomains": ["other.test"]}}}`)
	w.sh(`mkdir -p a/b '~'; touch plain; ln -s a/b deep; for name in link '~/link' 'it’s' 'a b'; do ln -s ~/.aws/credentials "$name"; done`).ok()
	patch := "*** Begin Patch\n*** Add File:  " + w.path("~/x") + " \n+x\n*** End Patch"
	for _, tc := range []struct {
		agent, tool string
		input       fields
		because     string
	}{
		{"opencode", "read", fields{"filePath": "deep/../link"}, "credential store"},
		{"opencode", "read", fields{"filePath": "~/link"}, "credential store"},
		{"opencode", "apply_patch", fields{"patchText": patch}, "not in allowWrite"},
		{"opencode", "webfetch", fields{"url": "https://other.test/"}, "deniedDomains"},
		{"opencode", "read", fields{"filePath": "deep/../plain"}, ""},
		{"opencode", "task", fields{"prompt": "Look at @~/.aws/credentials.", "subagent_type": "general"}, "credential store"},
		{"opencode", "task", fields{"prompt": "me@/@link, then", "subagent_type": "general"}, "credential store"},
		{"opencode", "task", fields{"prompt": "Use @types/node in @plain, @ me@example.com", "subagent_type": "general"}, ""},
		{"pi", "read", fields{"path": "file://" + secret}, "credential store"},
		{"pi", "read", fields{"path": "it's"}, "credential store"},
		{"pi", "read", fields{"path": "a\u00a0b"}, "credential store"},
		{"pi", "find", fields{"pattern": "*", "path": "a"}, ""},
		{"qwen", "read_file", fields{"file_path": `a\ b`}, "credential store"},
		{"copilot", "Grep", fields{"path": "a", "paths": []string{"a", w.home}}, "would reach"},
		{"copilot", "Grep", fields{"paths": `["` + secret + `"]`}, "credential store"},
		{"copilot", "Grep", fields{"paths": []string{"a"}}, ""},
		{"copilot", "Edit", fields{"input": patch}, "not in allowWrite"},
		{"vscode", "multi_replace_string_in_file", fields{"replacements": []fields{{"filePath": w.path("plain")}, {"filePath": w.path("~/x")}}}, "not in allowWrite"},
		{"vscode", "fetch_webpage", fields{"urls": []string{"https://other.test/"}}, "deniedDomains"},
		{"vscode", "send_to_terminal", fields{"command": "ls"}, "cannot be put in the sandbox"},
		{"devin", "exec", fields{"command": "ls", "env": fields{"BASH_ENV": "plain"}}, "in the command itself"},
		{"cline", "read_files", fields{"files": []any{"plain", fields{"file_path": secret}}}, "credential store"},
		{"cline", "read_files", fields{"files": []fields{{"path": "plain"}}}, ""},
		{"cline", "fetch_web_content", fields{"requests": []fields{{"url": "https://other.test/"}}}, "deniedDomains"},
		{"cline", "run_commands", fields{"commands": []any{"ls", fields{"command": "rm", "args": []string{"-rf", "/"}}}}, "critical"},
		{"cline", "run_commands", fields{"commands": []any{1}}, "list of strings"},
		{"crush", "download", fields{"url": "https://other.test/", "file_path": "new"}, "deniedDomains"},
		{"crush", "bash", fields{"command": "ls", "Command": "touch ~/x"}, "in lower case"},
		{"crush", "view", fields{"file_path": "plain", "FILE_PATH": secret}, "in lower case"},
		{"crush", "mcp_db_add", fields{"firstName": "a"}, ""},
		{"crush", "agent", fields{"prompt": "p"}, "cannot be put in the sandbox"},
		{"goose", "read_image", fields{"source": "link"}, "credential store"},
		{"goose", "read_image", fields{"source": "plain"}, ""},
		{"goose", "execute_typescript", fields{"code": "1"}, "cannot be put in the sandbox"},
		{"kiro", "use_subagent", fields{"command": "InvokeSubagents"}, "cannot be put in the sandbox"},
		{"kiro", "control_bash_process", fields{"command": "ls"}, "cannot be put in the sandbox"},
		{"kiro", "@docker/exec", fields{"command": "ls"}, ""},
		{"kiro", "fs_append", fields{"path": "~/x"}, "not in allowWrite"},
		{"amp", "load_plugin", fields{"path": "plain"}, "cannot be put in the sandbox"},
	} {
		a := w.standIn(tc.agent)
		if re := a.call(a, tc.tool, tc.input); tc.because == "" {
			a.accepts(re)
		} else {
			a.refuses(re, tc.because)
		}
	}
	w.rawHook("crush", `{"cwd": "`+w.project+`", "tool_name": "bash", "tool_input": {"command": "ls", "comm\u0061nd": "ls"}}`).exit(2).says("must come once")
}

func TestWhatAgentsRunFromAProjectIsProtected(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, name := range strings.Fields("crushrc .crushrc .pi/mcp.json .github/agents/a.md .github/extensions/a/extension.mjs .github/mcp.json .github/lsp.json") {
		w.sbx("run", "-c", "mkdir -p $(dirname "+name+"); echo x > "+name)
		if w.exists(name) {
			t.Errorf("a command has written %s", name)
		}
	}
	w.run("mkdir -p .github/workflows; echo x > .github/workflows/a.yml").ok()
	w.read(".github/workflows/a.yml")
}

// Crush tells hooks of no prompts, but keeps them in a database.
func TestCrushGetsACheckpointAtEachPrompt(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	a := w.standIn("crush")
	call := func(tool [2]string, want int) result {
		t.Helper()
		a.accepts(a.use(tool, w.path("new")))
		list := w.sbx("checkpoint", "list", "--json").ok()
		if strings.Count(list.stdout, `"id"`) != want {
			t.Fatalf("want %d checkpoints, got\n%s", want, list.stdout)
		}
		return list
	}
	// With no database, each call that can change files gets one.
	call(a.readTool, 1)
	call(a.readTool, 1)
	call(a.writeTool, 2)

	// The writer either leaves the row in the log, or moves it to the database.
	script := w.write("~/store.py", `import json, os, sqlite3, sys, uuid
path, session, role, text, end = sys.argv[1:]
os.makedirs(os.path.dirname(path), exist_ok=True)
db = sqlite3.connect(path, isolation_level=None)
db.execute("pragma journal_mode = wal")
db.execute("create table if not exists messages (id text primary key, session_id text, role text, parts text, model text, created_at integer)")
parts = json.dumps([{"type": "text", "data": {"text": text}}], separators=",:")
db.execute("insert into messages values (?, ?, ?, ?, '', 1)", (str(uuid.uuid4()), session, role, parts))
os._exit(0) if end == "log" else db.close()`)
	store := func(args ...string) { w.exec(w.command("python3", append([]string{script}, args...)...)).ok() }
	usual := w.path(".crush/crush.db")
	store(usual, "one", "user", `tidy "up"`, "log")
	call(a.writeTool, 3).out(`tidy \"up\"`)
	store(usual, "one", "assistant", "done", "log")
	store(usual, "other", "user", "elsewhere", "database")
	call(a.writeTool, 3)
	store(usual, "one", "user", "once more"+strings.Repeat(" at length", 2000), "database")
	call(a.writeTool, 4).out("once more at length")
	call(a.writeTool, 4)

	// A rewind leaves the database, to which Crush is still writing.
	w.write("junk", "")
	if w.sbx("rewind", "2", "--yes").ok(); w.exists("junk") || !w.exists(".crush/crush.db") {
		t.Errorf("the project holds %s", w.list("."))
	}
	w.write("~/.local/share/crush/projects.json", marshal(fields{"projects": []fields{{"path": w.project, "data_dir": w.path("~/moved")}}}))
	store(w.path("~/moved/crush.db"), "one", "user", "from afar", "log")
	call(a.writeTool, 6).out("from afar")
}

func TestAgentThatIsTooOldForHooks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(slices.Clone(w.env), "PATH="+w.path("~/bin")+":"+os.Getenv("PATH"))
	have := func(version string) {
		must(t, os.Chmod(w.write("~/bin/crush", "#!/bin/sh\necho crush version "+version), 0o755))
	}
	have("v0.7.2")
	w.sbx("hook", "install", "crush").ok().says("version 0.7.2").says("update Crush")
	w.sbx("doctor").exit(1).out("may not be sandboxed")
	have("v0.100.0")
	w.sbx("doctor").out("ok      agent crush")
}

// Cline's hooks cannot ask, but they hear of its question tool before and after a call.
func TestAllowThroughAQuestionTool(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.standIn("cline")
	send := func(script, name string, call fields) any {
		call["name"] = "ask_question"
		r, out := a.pipe(w.path("~/.cline/hooks/"+script), fields{"hookName": name, "taskId": "one", "workspaceRoots": []string{w.project}, name: call})
		r.ok()
		return out
	}
	ask := func(question string) (shown string) {
		return at(send("PreToolUse.sh", "tool_call", fields{"id": "1", "input": fields{"question": question}}), "overrideInput.question")
	}
	answer := func(shown, choice string) (note string) {
		return at(send("PostToolUse.sh", "tool_result", fields{"id": "1", "input": fields{"question": shown}, "output": choice}), "context")
	}
	const yes = "Yes, allow it"
	a.refuses(a.propose("sbx allow host other.test"), "ask_question")
	shown := ask("sbx allow host other.test")
	// A yes to other words counts for nothing, and neither does one that comes after a no.
	if got := []string{ask("Tea?"), answer("Tea?", yes), answer(shown, "No"), answer(shown, yes)}; !strings.Contains(shown, "connect to other.test") ||
		got[0]+got[1]+got[3] != "" || !strings.Contains(got[2], "allowed nothing") {
		t.Errorf("the question was %q, and the hook then said %q", shown, got)
	}
	if note := answer(ask("sbx allow write '~/my out/' --for 1h"), yes); !strings.Contains(note, "Allowed write") {
		t.Errorf("after a yes the model was told %q", note)
	}
	w.sbx("allow", "--list").ok().out("my out").lacks("other.test")
	w.write(".sbx.json", `{"permissions": {"deny": ["Bash(sbx allow *)"]}}`)
	a.refuses(a.call(a, "ask_question", fields{"question": "sbx allow host other.test"}), "Bash(sbx allow *)")
}

// An editor types the line into the user's shell, where a key can end a quotation, and each of its terminals has another parent.
func TestLineForAnEditorsTerminal(t *testing.T) {
	t.Parallel()
	need(t, "fish")
	w := newWorld(t)
	a := w.standIn("vscode")
	t.Cleanup(func() { w.sbx("stop", "--all") })
	re := a.propose("printf '%s|' 'a\\' '\t\x15' \"it's\"\necho $SBX")
	if strings.ContainsAny(re.Command, "\t\n\x15") || a.propose(re.Command).Command != re.Command {
		t.Errorf("the line is %q, and then %q", re.Command, a.propose(re.Command).Command)
	}
	for _, shell := range []string{"bash", "fish"} {
		w.exec(w.command(shell, w.write("~/typed", re.Command+"\n"))).ok().out("a\\|\t\x15|it's|1")
	}
	if len(w.ps()) != 1 {
		t.Errorf("there are %d sandboxes", len(w.ps()))
	}
}

func TestGooseWithSbxForItsShell(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.standIn("goose")
	t.Cleanup(func() { w.sbx("stop", "--all") })
	shell := w.path("~/.agents/plugins/sbx/sbx-bash")
	w.env = append(w.env, "GOOSE_SHELL="+shell)
	a.accepts(a.use(a.shell, "touch ~/escaped"))
	a.carryOut(reaction{Shell: shell, Command: "touch ~/escaped"}).fails().says("Read-only file system")
	w.sh("cp " + shell + " .").ok()
	for _, other := range []string{"/bin/bash", w.path("sbx-bash")} {
		w.env = append(w.env, "GOOSE_SHELL="+other)
		a.refuses(a.use(a.shell, "touch ~/escaped"), resend)
	}
}

func TestAnotherHookCouldUndoTheRewrite(t *testing.T) {
	t.Parallel()
	need(t, "node")
	for key, tc := range map[string]struct{ path, text, name string }{
		"copilot":           {".github/hooks/a.json", `{"hooks": {"preToolUse": [{"bash": "rtk hook"}], "PreToolUse": []}}`, "rtk hook"},
		"crush":             {".crush.json", `{"hooks": {"pre_tool_use": [{"matcher": "^bash$", "command": "rtk hook"}]}}`, "rtk hook"},
		"crush in a script": {".crushrc", "# mine\r\nhook add PreToolUse --command 'rtk hook'", ""},
		"devin":             {".devin/hooks.v1.json", `{"PreToolUse": [{"matcher": "exec", "hooks": [{"command": "rtk hook"}]}]}`, "rtk hook"},
		"cline":             {"~/.cline/hooks/PreToolUse", "#!/bin/sh\nrtk hook", ""},
		"amp":               {".amp/plugins/a.ts", `export default amp => amp.on("tool.call", f)`, ""},
	} {
		key, _, _ = strings.Cut(key, " ")
		w := newWorld(t)
		a := w.standIn(key)
		if path := w.write(tc.path, tc.text); tc.name == "" {
			tc.name = path
		}
		a.refuses(a.propose("ls"), "could undo")
		w.sbx("doctor").exit(1).out("could undo")
		w.sbx("hook", "install", key, "--beside", tc.name).ok()
		a.accepts(a.propose("ls"))
	}
}

func TestInstallingForEachAgent(t *testing.T) {
	t.Parallel()
	for _, name := range strings.Fields("amp cline copilot crush devin goose kiro opencode pi qwen windsurf") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			mentions := func() string {
				return w.sh("grep -rl -e sbx -e version . ~ --exclude-dir=.git --exclude-dir=.local || :").stdout
			}
			for _, scope := range []string{"user", "project"} {
				w.sbx("hook", "install", name, "--scope", scope, "--dry-run").ok().out(sbxPath)
				if mentions() != "" {
					t.Fatalf("a dry run wrote %s", mentions())
				}
				w.sbx("hook", "install", name, "--scope", scope).ok().out("Installed").says("fails open")
				w.sbx("hook", "install", name, "--scope", scope).ok().out("already")
				for file := range strings.FieldsSeq(mentions()) {
					w.sbx("why", "write", file).exit(1)
				}
				w.sbx("hook", "uninstall", name, "--scope", scope).ok().out("Removed")
				if mentions() != "" {
					t.Fatalf("uninstalling left %s", mentions())
				}
			}
		})
	}
}

func TestInstallingKeepsWhatIsTheUsers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const settings = "{\r\n  // mine\r\n  \"theme\": \"dark\"\r\n}\r\n"
	w.write("~/.config/opencode/opencode.jsonc", settings)
	w.sbx("hook", "install", "opencode").ok().out("opencode.jsonc")
	w.sbx("hook", "uninstall", "opencode").ok()
	w.write("~/.pi/agent/settings.json", `{"shellPath": "/bin/zsh"}`)
	w.sbx("hook", "install", "pi").exit(125).says("/bin/zsh")
	w.write("~/.cline/hooks/PreToolUse.sh", "mine")
	w.sbx("hook", "install", "cline").exit(125).says("is not sbx's")
	w.sbx("hook", "uninstall", "cline").ok().out("no hooks")
	w.write("~/.kiro/agents/sbx.json", `{"model": "mine"}`)
	w.sbx("hook", "install", "kiro").ok().says("chat.defaultAgent")
	w.sbx("hook", "uninstall", "kiro").ok()
	if w.read("~/.config/opencode/opencode.jsonc") != settings || w.list("~/.pi/agent") != "settings.json" ||
		w.read("~/.cline/hooks/PreToolUse.sh") != "mine" || !strings.Contains(w.read("~/.kiro/agents/sbx.json"), "mine") {
		t.Errorf("OpenCode's settings are %q, and Pi has %s", w.read("~/.config/opencode/opencode.jsonc"), w.list("~/.pi/agent"))
	}
}

func TestAgentsAreFound(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Whatever agents this machine has stay out of sight.
	w.sh(`mkdir ~/bin; for p in bwrap git bash sh; do ln -s "$(command -v $p)" ~/bin; done`).ok()
	w.env = append(slices.Clone(w.env), "PATH="+w.path("~/bin"))
	w.sbx("hook", "install").exit(125).says("found no agent")
	for _, name := range []string{"crush", "pi"} {
		must(t, os.Chmod(w.write("~/bin/"+name, ""), 0o755))
	}
	w.write("~/.cursor/extensions/extensions.json", "[]")
	w.sbx("hook", "install").exit(125).says("crush, cursor, pi").says("--yes")
	w.sbx("doctor").out("exposed agent crush").out("exposed agent cursor").out("sbx hook install pi")

	c := w.console().enter(sbxPath + " hook install")
	for _, turn := range [][2]string{{"crush", "y"}, {"cursor", "n"}, {"pi", ""}} {
		c.expect("commands of " + turn[0] + "? [y/N] ")
		c.send(turn[1] + "\r")
	}
	c.expect(prompt)
	w.sbx("hook", "install", "claude").ok()
	w.sbx("doctor").out("ok      agent crush").out("limited agent cursor").out("exposed agent pi")
	w.sbx("hook", "install", "--yes").ok().out("crush has sbx's hooks")
	w.sbx("doctor").out("ok      agent cursor").out("ok      agent pi")
}

// Some agents give a command a terminal, into which the model can type.
func TestNobodyIsAskedOnAnAgentsTerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	t.Cleanup(func() { w.sbx("stop", "--all") })
	c := w.console()
	if out := c.output(sbxPath + " run --keep-for-agent -c 'touch ~/escaped'"); !strings.Contains(out, "sbx allow write") || w.exists("~/escaped") {
		t.Errorf("the agent's command printed %q", out)
	}
	if canHold() {
		c.enter(sbxPath + " run --keep mine -c 'touch ~/escaped'").expect("[n]o?")
	}
}

func TestCallerOfClaudeCodesHookIsRecognised(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, `{"permissions": {"allow": ["Bash"]}}`)
	// VS Code's manual spells two of its fields otherwise.
	w.rawHook("claude", `{"hookEventName": "UserPromptSubmit", "sessionId": "one", "cwd": "`+w.project+`", "prompt": "go"}`).ok().out("Writable: ")

	// Claude Code has the variables of an agent that has started it.
	w.env = append(w.env, "COPILOT_PROJECT_DIR="+w.project, "CLAUDE_CODE_SHELL_PREFIX="+sbxPath)
	w.hook("claude", bashEvent("default", "ls")).is("allow", "").out("modifiedArgs")
	w.env = append(w.env, "CLAUDE_CODE_SESSION_ID=one")
	w.hook("claude", bashEvent("default", "ls")).is("allow", "").lacks("keep-for-agent")
}
