package integration

import (
	"os"
	"strings"
	"testing"
)

func TestRealClaudeCodeSharesTmpWithItsCommands(t *testing.T) {
	w, tmp := layered(t)
	w.write("~/.claude/settings.json", `{"sandbox": {"enabled": true, "autoAllowBashIfSandboxed": true}, "permissions": {"allow": ["Read", "Edit"]}}`)
	w.write("~/.aws/credentials", "hunter2")
	w.sbx("hook", "install", "claude").ok()
	w.sh("mkdir $T; echo from-host > $T/host; echo stale > $T/out.log").ok()
	defer w.unchanged("$T")()
	read := func(path string) step { return step{"Read", fields{"file_path": path}} }
	edit := func(path, from string) step {
		return step{"Edit", fields{"file_path": path, "old_string": from, "new_string": "edited"}}
	}
	w.run("echo > $T/first").ok()
	own := w.sh(`printf %s "$(sbx cache path $T)"`).ok().stdout
	m := &model{t: t, steps: []step{
		bashStep("echo from-command > " + tmp + "/out.log"),
		read(tmp + "/out.log"),
		{"Write", fields{"file_path": tmp + "/new/script", "content": "from-tool"}},
		bashStep("cat " + tmp + "/new/script " + own + "/new/script"),
		edit(own+"/new/script", "tool"),
		bashStep("cat " + tmp + "/new/script"),
		read(tmp + "/host"),
		edit(tmp+"/host", "host"),
		read(own + "/host"),
		edit(own+"/host", "host"),
		bashStep("cat " + tmp + "/host"),
		bashStep("echo only-inside > " + tmp + "/made"),
		read(tmp + "/made"),
		bashStep("cd " + tmp + "/new"),
	}}
	w.driveClaude(m)
	m.told(1, "from-command")
	m.told(2, own+"/new/script")
	m.told(3, "from-toolfrom-tool")
	m.told(5, "from-edited")
	m.told(6, "from-host")
	m.told(7, own+"/host")
	m.told(10, "from-edited")
	m.told(12, "only-inside")
	m.told(13, "cwd was reset")
}

func TestHookFollowsLinksInALayerAsACommandWould(t *testing.T) {
	w, tmp := layered(t)
	w.write("~/.claude/settings.json", `{"permissions": {"allow": ["Read", "Edit"]}}`)
	w.write("~/.aws/credentials", "hunter2")
	w.write("~/.cache/tool/config", "real")
	w.sh("mkdir $T; echo > $T/removed").ok()
	defer w.unchanged("$T ~/.cache")()
	w.run("cd $T; ln -s ~/.aws/credentials secret; ln -s ~ home; ln -s $OLDPWD project; rm removed; mkdir made; echo own > ~/.cache/tool/new").ok()
	own := w.sh(`printf %s "$(sbx cache path $T)"`).ok().stdout
	call := func(tool, path string) hookReply { return w.hook("claude", toolEvent(tool, fields{"file_path": path})) }
	leads := func(tool, path string) string {
		r := call(tool, path).is("allow", "")
		to, _ := r.input["file_path"].(string)
		return to
	}
	for _, dir := range []string{tmp, own} {
		call("Read", dir+"/secret").is("deny", "credential store")
		call("Write", dir+"/home/planted").is("deny", "not in allowWrite")
		call("Write", dir+"/project/.git/hooks/pre-commit").is("ask", w.path(".git/hooks/pre-commit")+": protected")
		if to := leads("Write", dir+"/project/file"); to != w.path("file") {
			t.Errorf("a link to the project leads to %s", to)
		}
	}
	if to := w.hook("claude", toolEvent("Grep", fields{"pattern": "x", "path": tmp + "/made"})).input["path"]; to != own+"/made" {
		t.Errorf("a search starts at %v", to)
	}
	call("Read", tmp+"/removed").is("deny", "has removed")
	must(t, os.WriteFile(leads("Write", tmp+"/removed"), []byte("back"), 0o644))
	w.run("cat $T/removed").ok().out("back")
	w.sbx("check", "Write", tmp+"/x").ok()
	w.sbx("check", "Read", tmp+"/secret").exit(1)

	// A cache is read as the commands see it, but an edit there would be meant for the real file.
	w.sh("cat " + leads("Read", w.path("~/.cache/tool/new"))).ok().out("own")
	call("Write", w.path("~/.cache/tool/config")).is("deny", "not in allowWrite")
	// Where the new path might not be used, the host's file stays closed.
	w.write(".claude/settings.json", `{"hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "other"}]}]}}`)
	call("Write", tmp+"/x").is("deny", own+"/x")
	call("Write", own+"/x").is("", "")
}

func TestOtherAgentsAreToldWhereTheCommandsFilesAre(t *testing.T) {
	w, tmp := layered(t)
	w.write("~/.config/sbx/settings.json", `{"permissions": {"allow": ["Read", "Edit"]}}`)
	w.write("~/.aws/credentials", "hunter2")
	w.sh("mkdir $T; cd $T; echo host | tee host stale removed").ok()
	defer w.unchanged("$T")()
	w.run("cd $T; echo command > stale; rm removed; ln -s ~/.aws/credentials secret; ln -s ~ home").ok()
	own := w.sh(`printf %s "$(sbx cache path $T)"`).ok().stdout
	patch := func(paths ...string) fields {
		return fields{"command": "*** Begin Patch\n*** Add File: " + strings.Join(paths, "\n+x\n*** Add File: ") + "\n+x\n*** End Patch"}
	}
	file := func(paths ...string) fields { return fields{"file_path": paths[0]} }
	// Codex takes another path, but might keep this hook's input.
	rival := w.write("~/.codex/hooks.json", `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "other"}]}]}}`)
	for agent, tools := range map[string]struct {
		read, write string
		input       func(...string) fields
	}{"gemini": {"read_file", "write_file", file}, "cursor": {"Read", "Write", file}, "codex": {"view_image", "apply_patch", patch}} {
		read := func(path string) hookReply { return w.hook(agent, toolEvent(tools.read, fields{"file_path": path})) }
		write := func(path string) hookReply { return w.hook(agent, toolEvent(tools.write, tools.input(path))) }
		read(tmp+"/host").is("", "")
		read(tmp+"/stale").is("deny", own+"/stale")
		read(own+"/stale").is("", "")
		read(tmp+"/removed").is("deny", "has removed")
		write(tmp+"/"+agent+"/new").is("deny", own+"/"+agent+"/new")
		write(own+"/"+agent+"/new").is("", "")
		must(t, os.WriteFile(own+"/"+agent+"/new", []byte("tool"), 0o644))
		w.run("cat $T/" + agent + "/new").ok().out("tool")
		read(tmp+"/secret").is("deny", "credential store")
		read(own+"/secret").is("deny", "")
		write(tmp+"/home/planted").is("deny", "not in allowWrite")
		write(own+"/home/planted").is("deny", "")
	}
	// One path that is right does not let another through.
	w.hook("codex", toolEvent("apply_patch", patch(own+"/a", tmp+"/b"))).is("deny", own+"/b")
	w.hook("codex", toolEvent("apply_patch", patch(own+"/a", "b"))).is("", "")
	// An edit starts from the host's content.
	w.hook("gemini", toolEvent("replace", fields{"file_path": tmp + "/host", "old_string": "host"})).is("deny", own+"/host")
	w.sh("cat " + own + "/host").ok().out("host")

	must(t, os.Remove(rival))
	if r := w.hook("codex", toolEvent("apply_patch", patch(own+"/a", tmp+"/b", "c"))).is("allow", ""); r.input["command"] != patch(own+"/a", own+"/b", "c")["command"] {
		t.Errorf("the patch is %v", r.input)
	}
	w.hook("codex", toolEvent("apply_patch", patch(tmp+"/b", tmp+"/home/planted"))).is("deny", "not in allowWrite")
	w.hook("codex", toolEvent("apply_patch", fields{"command": "*** Delete File: " + tmp + "/stale"})).is("deny", "use a shell command")
}

func TestAgentsThatTakeAnotherPathAreSentToTheCommandsFiles(t *testing.T) {
	w, tmp := layered(t)
	need(t, "node")
	w.write("~/.aws/credentials", "hunter2")
	w.sh("mkdir $T; echo host > $T/stale").ok()
	defer w.unchanged("$T")()
	w.run("cd $T; echo command > stale; ln -s ~/.aws/credentials secret").ok()
	own := w.sh(`printf %s "$(sbx cache path $T)"`).ok().stdout
	for _, key := range []string{"amp", "crush", "vscode"} { // the others are tried with the real program
		a := w.standIn(key)
		for tool, name := range map[[2]string]string{a.readTool: "/stale", a.writeTool: "/new"} {
			if re := a.use(tool, tmp+name); re.Input[tool[1]] != own+name {
				t.Errorf("%s's %s: %+v", key, tool[0], re)
			}
		}
		a.refuses(a.use(a.readTool, tmp+"/secret"), "credential store")
	}
	// It would drop the new path when it asks.
	w.write("~/.config/sbx/settings.json", `{"permissions": {"ask": ["Edit"]}}`)
	a := w.standIn("copilot")
	a.refuses(a.use(a.writeTool, tmp+"/new"), own+"/new")
	if re := a.use(a.writeTool, own+"/new"); re.Question == "" {
		t.Errorf("got %+v, want a question", re)
	}
}
