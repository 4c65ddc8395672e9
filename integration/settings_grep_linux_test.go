package integration

import (
	"slices"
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
	w.write("~/.gemini/settings.json", `{"tools": {"useRipgrep": false}}`)
	w.hook("gemini", toolEvent("grep_search", fields{"pattern": "x"})).is("deny", "would reach")
	w.write("a/code.go", "")
	for glob, verdict := range map[string]string{"*.go": "", "a/**/*.{go,ts}": "", "*.{go,ENV}": "deny", "a": "deny", "*": "deny", "!*.go": "deny", "*.go .env": "deny", "*.en?": "deny"} {
		w.hook("gemini", toolEvent("grep_search", fields{"pattern": "x", "include_pattern": glob})).is(verdict, "")
	}
	w.write(".claude/settings.json", `{"hooks": {"PreToolUse": [{"matcher": "Grep", "hooks": [{"type": "command", "command": "other"}]}]}}`)
	w.hook("claude", search).is("deny", "would reach")
}

// searchLine returns the command that a refusal gives in place of a search.
func searchLine(refusal string) string {
	_, rest, _ := strings.Cut(refusal, "with this line:\n")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

func TestGrepThatCannotBeNarrowed(t *testing.T) {
	t.Parallel()
	need(t, "rg")
	w := newWorld(t)
	w.write(".sbx.json", denying("Read(.env)", "Read(key.json)"))
	w.write(".env", "it's s3cret")
	w.write("a/code.js", "it's public")
	crush := w.standIn("crush")
	grep := func(input fields) reaction { return crush.call(crush, "grep", input) }
	// It passes over a dotted name by itself, unless a glob or an ignore file brings that in.
	crush.accepts(grep(fields{"pattern": "x"}))
	crush.refuses(grep(fields{"pattern": "x", "include": "*"}), "would reach")
	w.write(".crushignore", "!.env")
	crush.refuses(grep(fields{"pattern": "x"}), "would reach")
	crush.refuses(grep(fields{"pattern": "x", "path": "--pre=./run"}), "for an option")
	crush.refuses(grep(fields{"pattern": "-uuue.", "path": "a"}), "for an option")
	w.write("key.json", "it's s3cret")
	crush.accepts(grep(fields{"pattern": "x", "include": "*.go"}))
	crush.refuses(grep(fields{"pattern": "x", "include": "*.js"}), "would reach") // which its own search finds in "key.json"

	search := func() {
		line := searchLine(grep(fields{"pattern": `it's \w+`, "include": "*.{js,json}"}).Refusal)
		w.run(line).ok().out("it's public").lacks("s3cret")
		w.sh(line).ok().out("it's public").out("s3cret")
	}
	search()
	w.sh(`mkdir ~/bin; for p in bwrap git bash sh grep; do ln -s "$(command -v $p)" ~/bin; done`).ok()
	w.env = append(slices.Clone(w.env), "PATH="+w.path("~/bin"))
	search()

	// Copilot drops a new glob when it asks.
	copilot := w.standIn("copilot")
	copilot.accepts(copilot.call(copilot, "Grep", fields{"pattern": "x"}))
	w.write("~/.config/sbx/settings.json", `{"permissions": {"ask": ["Grep"]}}`)
	copilot.refuses(copilot.call(copilot, "Grep", fields{"pattern": "x"}), "with this line")
}
