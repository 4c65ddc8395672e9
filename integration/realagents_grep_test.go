//go:build agents && linux

package integration

import (
	"strings"
	"testing"
)

func hiddenAmongPublic(t *testing.T, agent string) *world {
	need(t, "rg")
	w := newWorld(t)
	w.write(".sbx.json", denying("Read(.env)", "Read(./my secrets, {old}/**)", "Read(a/b/key.txt)"))
	for _, path := range []string{".env", "a/.env", "my secrets, {old}/key.pem", "a/b/key.txt"} {
		w.write(path, "needle s3cret\n")
	}
	for path, text := range map[string]string{"a/code.txt": "public", "a/b/odd, [x] {y}.txt": "beside", "a/c/d/deep.pem": "deep", "top.txt": "top", "a/other.md": "other"} {
		w.write(path, "needle "+text+"\n")
	}
	w.sbx("hook", "install", agent).ok()
	return w
}

// found checks which of the files a search has shown.
func (m *model) found(i int, want string) {
	m.t.Helper()
	m.told(i, "")
	for _, text := range []string{"public", "beside", "deep", "top", "other", "s3cret"} {
		if strings.Contains(m.results[i], "needle "+text) != strings.Contains(want, text) {
			m.t.Errorf("%v is wrong about %q: want only %s", m.steps[i], text, want)
		}
	}
}

func TestRealAgentsGrepAroundHiddenFiles(t *testing.T) {
	for name, tool := range map[string]struct{ name, filter, dir string }{
		"opencode": {"grep", "include", "path"}, "pi": {"grep", "glob", "path"}, "copilot": {"grep", "glob", "paths"}, "gemini": {"grep_search", "include_pattern", "dir_path"},
	} {
		t.Run(name, func(t *testing.T) {
			w := hiddenAmongPublic(t, name)
			var steps []step
			cases := []struct{ dir, glob, want string }{
				{"", "*.md", "other"},
				{"", "", "public beside deep top other"},
				{w.path("a"), "", "public beside deep other"},
				{"", "*.{txt,pem}", "public beside deep top"},
				{"", "**/*", "public beside deep top other"},
				{"", "a/**/*.txt", "public beside"},
				{"", "!*.md", "public beside deep top"},
				{"", ".env", ""},
				{"a", "*.txt", "public beside"},
				{w.path("a"), "*.{txt,pem}", "public beside deep"},
			}
			for _, tc := range cases {
				input := fields{"pattern": "needle"}
				for param, value := range map[string]string{tool.filter: tc.glob, tool.dir: tc.dir} {
					if value != "" {
						input[param] = value
					}
				}
				if name == "copilot" {
					input["output_mode"] = "content"
				}
				steps = append(steps, step{tool.name, input})
			}
			m := &model{t: t, steps: steps}
			switch name {
			case "gemini":
				w.driveGemini(m, true)
			case "pi":
				m = w.script(t, name, steps, "--tools", "grep")
			default:
				m = w.script(t, name, steps)
			}
			for i, tc := range cases {
				m.found(i, tc.want)
			}
		})
	}
}

// These cannot be given another glob. A search goes ahead if it passes over the hidden files anyway, and is otherwise left to a command.
func TestRealAgentsGrepWithNoOtherGlob(t *testing.T) {
	for name, grep := range map[string]step{
		"qwen": {"grep_search", fields{"pattern": "NEEDLE"}}, "cline": {"search_codebase", fields{"queries": []string{"NEEDLE", "s3c[r]et"}}},
		"gemini": {"grep_search", fields{"pattern": "NEEDLE"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := hiddenAmongPublic(t, name)
			run := realAgents[name].run
			try := func(s step) *model { return w.script(t, name, []step{s}) }
			if name == "gemini" {
				run = stepWith("run_shell_command", "command", nil)
				try = func(s step) *model { return w.driveGemini(&model{t: t, steps: []step{s}}, false) }
			}
			m := try(grep)
			m.found(0, "")
			try(run(searchLine(strings.ReplaceAll(m.results[0], `\n`, "\n")))).found(0, "public beside deep top other")
			if name == "gemini" {
				return
			}
			w.sh("rm -r my* a/b/key.txt; echo .env > .gitignore").ok()
			m = try(grep)
			if m.told(0, "code.txt"); strings.Contains(m.results[0], "s3cret") || strings.Contains(m.results[0], ".env") {
				t.Error("the search has read the hidden file")
			}
			w.write("a/.ignore", "!.env")
			try(grep).told(0, "would reach")
		})
	}
}
