package integration

import (
	"strings"
	"testing"
)

func TestRealClaudeGrepsAroundHiddenFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Claude Code does not read this file, so only sbx keeps its Grep from these.
	w.write(".sbx.json", denying("Read(.env)", "Read(./my secrets, {old}/**)"))
	for _, name := range []string{".env", "a/.env", "my secrets, {old}/key.txt"} {
		w.write(name, "needle s3cret\n")
	}
	w.write("a/code.txt", "needle public\n")
	w.sbx("hook", "install", "claude").ok()
	grep := func(more fields) step {
		more["pattern"], more["output_mode"] = "needle", "content"
		return step{"Grep", more}
	}
	m := &model{t: t, steps: []step{
		grep(fields{}), grep(fields{"path": "a"}), grep(fields{"path": w.project, "glob": "*.{txt,env}"}), grep(fields{"glob": ".env,*.txt"}),
		bashStep("cd a"), grep(fields{"path": ".."}), grep(fields{"path": w.path(".env")}),
	}}
	w.driveClaude(m, "--tools", "Grep,Bash", "--allowedTools", "Grep,Bash")
	for _, i := range []int{0, 1, 2, 3, 5} {
		m.told(i, "needle public")
	}
	m.told(6, "Read(.env)")
	if results := strings.Join(m.results, ""); strings.Contains(results, "s3cret") {
		t.Error(results)
	}
}

func TestGrepIsNarrowedOnlyWhereThatHolds(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, denying("Read(.env)"))
	w.write("a/.env", "s3cret")
	search := toolEvent("Grep", fields{"pattern": "x", "glob": "*.go"})
	if r := w.hook("claude", search).is("", ""); r.input["glob"] != "*.go !**/a/.env" {
		t.Errorf("the input is %v", r.input)
	}
	w.sbx("check", "Grep", ".").ok().out("without: **/a/.env")
	w.hook("gemini", toolEvent("grep_search", fields{"pattern": "x"})).is("deny", "would reach")
	w.write("a/code.go", "")
	for glob, verdict := range map[string]string{"*.go": "", "a/**/*.{go,ts}": "", "*.{go,ENV}": "deny", "a": "deny", "*": "deny", "!*.go": "deny", "*.go .env": "deny", "*.en?": "deny"} {
		w.hook("gemini", toolEvent("grep_search", fields{"pattern": "x", "include_pattern": glob})).is(verdict, "")
	}
	w.write(".claude/settings.json", `{"hooks": {"PreToolUse": [{"matcher": "Grep", "hooks": [{"type": "command", "command": "other"}]}]}}`)
	w.hook("claude", search).is("deny", "would reach")
}
