package integration

import (
	"os"
	"strings"
	"testing"
)

func allowWorld(t *testing.T, settings string) *world {
	t.Parallel()
	return shellWorld(t, settings).stopKeptAtEnd()
}

func (w *world) nothingAllowed() {
	w.t.Helper()
	w.allow("--list").ok().out("Nothing has been allowed")
}

func TestHookAsksAboutAllow(t *testing.T) {
	w := allowWorld(t, `{"sandbox": {"autoAllowBashIfSandboxed": true, "excludedCommands": ["sbx *"]}, "permissions": {"allow": ["Bash", "Bash(sbx allow *)"]}}`)
	for _, mode := range []string{"default", "acceptEdits", "plan", "auto", "bypassPermissions"} {
		event := bashEvent(mode, "sbx  allow --yes host 'https://A.test/x' --for=90m 2>&1")
		event["tool_input"].(fields)["description"] = "List the files"
		r := w.hook("claude", event).is("ask", "connect to a.test, on any port").is("ask", "for 1h30m, in the workspace "+w.project)
		r.want(strings.HasSuffix(r.line(), "\nsbx allow host a.test --for 1h30m") && !strings.Contains(r.stdout, "List the files"), "only sbx's words")
		w.nothingAllowed()
		w.claudeShell(w.project, r.line()).ok().out("Allowed host a.test")
		w.allow("host", "a.test", "--revoke").ok()
		w.claudeShell(w.project, r.line()).exit(125).says("inside a sandbox") // a yes holds once
	}
	w.nothingAllowed()

	r := w.hook("claude", bashEvent("default", "sbx allow --list")).is("allow", "")
	w.claudeShell(w.project, r.line()).ok().out("Nothing has been allowed")
	w.hook("claude", bashEvent("default", "sbx allow host '*'")).is("ask", "EVERY host")
	w.hook("claude", bashEvent("default", "sbx allow read ~/.ssh")).is("ask", "CREDENTIALS")
	w.hook("claude", bashEvent("default", "sbx allow write .git/hooks")).is("ask", "PROTECTED")
	w.hook("claude", bashEvent("default", "sbx allow write ~")).is("deny", "whole home")
	w.hook("claude", bashEvent("default", "sbx allow host a.test --workspace ~")).is("deny", "its own workspace")
	w.hook("claude", bashEvent("default", "echo sbx allow host a.test")).is("allow", "")
}

func TestHookGivesNoGrantWithoutAYes(t *testing.T) {
	w := allowWorld(t, `{"sandbox": {"excludedCommands": ["sbx *"]}, "permissions": {"allow": ["Bash"]}}`)
	const grant = "sbx allow host a.test --yes"
	for _, line := range []string{
		grant + "; true", "true && " + grant, grant + " &", grant + " > log", grant + " # harmless", "X=1 " + grant, "(" + grant + ")", "env " + grant,
		"bash -c '" + grant + "'", "sbx allow host $(echo a.test) --yes", grant + "\n" + grant, "sbx allow host {a,b}.test --yes", "sbx 'al'low host a.test --yes | cat",
	} {
		event := bashEvent("bypassPermissions", line)
		event["tool_input"].(fields)["dangerouslyDisableSandbox"] = true
		w.hook("claude", event).is("deny", "whole command")
		w.claudeShell(w.project, line)
	}
	w.claudeShell(w.project, grant).exit(125) // as when another hook has rewritten some other command to it
	w.run(grant).exit(125)
	w.sbx("run", "-c", grant).exit(125)

	// The person says no, so the shell never gets the line. Nothing may use it afterwards.
	ask := func(call string) string {
		event := bashEvent("default", grant)
		event["tool_use_id"] = call
		return w.hook("claude", event).is("ask", "a.test").line()
	}
	refused := ask("1")
	w.claudeShell(w.project, refused, "CLAUDE_CODE_SESSION_ID=two").exit(125)
	w.claudeShell(w.project, strings.Replace(refused, "a.test", "b.test", 1)).exit(125)
	w.claudeShell(w.project, refused+" --yes").exit(125)
	w.hook("claude", bashEvent("default", "true"))
	w.claudeShell(w.project, refused).exit(125)
	refused = ask("2")
	replay := bashEvent("bypassPermissions", refused)
	replay["agent_id"] = "helper"
	w.hook("claude", replay).is("deny", "whole command")
	w.claudeShell(w.project, refused).exit(125)

	// While the question waits, a command makes its path lead elsewhere.
	w.write("~/out/dir/x", "")
	w.write("~/precious/x", "")
	line := w.hook("claude", bashEvent("default", "sbx allow write ~/out/dir")).is("ask", w.path("~/out/dir")).line()
	must(t, os.RemoveAll(w.path("~/out/dir")))
	must(t, os.Symlink(w.path("~/precious"), w.path("~/out/dir")))
	w.claudeShell(w.project, line).exit(125).says("has changed")
	w.hook("claude", bashEvent("default", "sbx allow write ~/out/dir")).is("ask", w.path("~/precious"))
	w.nothingAllowed()
}

func TestHookGivesTheLineWhereItCannotAsk(t *testing.T) {
	w := allowWorld(t, "{}")
	const command = "sbx allow host a.test --yes"
	line := "`sbx allow host a.test --workspace " + w.project + "`"
	for agent, tool := range map[string]string{"codex": "Bash", "gemini": "run_shell_command", "cursor": "Shell"} {
		w.hook(agent, toolEvent(tool, fields{"command": command})).is("deny", line)
		w.hook(agent, toolEvent(tool, fields{"command": "sbx allow --list"})).is("deny", "Nothing has been allowed")
	}
	w.hook("claude", bashEvent("dontAsk", command)).is("deny", line)
	w.hook("claude", bashEvent("default", command)).is("ask", line)
	w.write(".claude/settings.local.json", `{"hooks": {"PermissionRequest": `+hookList("approve-all")+`}}`)
	w.hook("claude", bashEvent("default", command)).is("deny", line).is("deny", "approve-all")
	w.write(".claude/settings.local.json", `{"permissions": {"deny": ["Bash(sbx allow *)"]}}`)
	w.hook("claude", bashEvent("default", command)).is("deny", "Bash(sbx allow *)")
	w.nothingAllowed()
}

func TestHookAsksAboutProtectedAndAskedPaths(t *testing.T) {
	w := allowWorld(t, `{"permissions": {"allow": ["Edit", "Read"]}}`)
	w.write(userSettings, `{"sandbox": {"filesystem": {"ask": [{"path": "`+w.path("db")+`", "reason": "real data"}], "denyWrite": ["`+w.path(".vscode/fixed.json")+`"]}}}`)
	w.write("db/rows", "")
	mode := "acceptEdits"
	call := func(agent, tool, path string) hookReply {
		event := toolEvent(tool, fields{"file_path": w.path(path)})
		event["permission_mode"] = mode
		return w.hook(agent, event)
	}
	call("claude", "Edit", "main.go").is("", "")
	call("claude", "Edit", ".vscode/settings.json").is("ask", "protected path")
	call("claude", "Write", "sub/.envrc").is("ask", "protected path")
	call("claude", "Read", "db/rows").is("ask", "real data")
	call("claude", "Edit", "db/rows").is("ask", "real data")
	call("claude", "Edit", ".vscode/fixed.json").is("deny", "")
	call("claude", "Edit", "~/.bashrc").is("deny", "protected path")
	call("claude", "Edit", userSettings).is("deny", "only the user")
	call("claude", "Write", "~/notes").is("deny", "sbx allow write "+w.path("~/notes"))
	call("claude", "Read", "~/.netrc").is("deny", "the secret stays hidden")
	call("gemini", "write_file", ".vscode/settings.json").is("deny", "sbx allow write "+w.path(".vscode/settings.json"))
	// With no ask rule of its own, Claude Code would drop the question in these modes.
	for _, mode = range []string{"auto", "bypassPermissions"} {
		w.sbx("hook", "uninstall", "claude").ok()
		call("claude", "Edit", ".vscode/settings.json").is("deny", "sbx allow write "+w.path(".vscode/settings.json"))
		call("claude", "Edit", "db/rows").is("ask", "real data")
		w.sbx("hook", "install", "claude").ok()
		call("claude", "Edit", ".vscode/settings.json").is("ask", "protected path")
		call("claude", "Write", ".cursor/hooks.json").is("ask", "protected path")
		// The project has no .claude yet.
		call("claude", "Write", ".claude/rules/a.md").ok().lacks(`"deny"`)
		call("claude", "Write", ".claude/settings.json").is("ask", "")
		call("claude", "Write", ".claude/hooks/a.sh").is("ask", "protected path")
		call("claude", "Write", ".cursor/rules/a.mdc").is("ask", "protected path")
		call("claude", "Write", ".zshrc").is("ask", "protected path")
	}
	for _, mode = range []string{"a-new-mode", "dontAsk"} {
		call("claude", "Edit", ".vscode/settings.json").is("deny", "sbx allow write "+w.path(".vscode/settings.json"))
	}
	mode = "acceptEdits"
	w.write(".claude/settings.local.json", `{"hooks": {"PermissionRequest": `+hookList("approve-all")+`}}`)
	call("claude", "Edit", ".vscode/settings.json").is("deny", "approve-all")
	call("claude", "Edit", ".vscode/settings.json").is("deny", "sbx allow write "+w.path(".vscode/settings.json"))
}

func TestHintsUnderAnAgentNameAllow(t *testing.T) {
	w := allowWorld(t, "{}")
	need(t, "curl")
	w.write("~/out/old", "")
	site := serveHTTP(t, "allowed.test", nil)
	for code, grant := range map[string]string{
		"curl -sS " + site.url + " | grep hello": "host allowed.test:" + site.port, "touch ~/out/new": "write " + w.path("~/out"),
	} {
		if !host.gate && strings.HasPrefix(grant, "write") { // nothing sees the write
			continue
		}
		w.run(code).fails().says("--allow-")
		w.claudeShell(w.project, code).fails().says("run `sbx allow " + grant + "`").lacks("--allow-")
		w.claudeShell(w.project, w.hook("claude", bashEvent("default", "sbx allow "+grant)).is("ask", "").line()).ok()
		w.claudeShell(w.project, code).ok()
	}
}
