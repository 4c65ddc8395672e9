//go:build agents && linux

package integration

import (
	"strings"
	"testing"
)

func TestRealAgentsGrepAroundHiddenFiles(t *testing.T) {
	need(t, "rg")
	for name, tool := range map[string]struct{ name, filter string }{
		"opencode": {"grep", "include"}, "pi": {"grep", "glob"}, "copilot": {"grep", "glob"}, "qwen": {"grep_search", "glob"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write(".sbx.json", denying("Read(.env)", "Read(./my secrets, {old}/**)"))
			for _, path := range []string{".env", "a/.env", "my secrets, {old}/key.pem"} {
				w.write(path, "needle s3cret\n")
			}
			w.write("a/code.txt", "needle public\n")
			w.sbx("hook", "install", name).ok()
			grep := func(more fields) step {
				if more["pattern"] = "needle"; name == "copilot" {
					more["output_mode"] = "content"
				}
				return step{tool.name, more}
			}
			var flags []string
			if name == "pi" {
				flags = []string{"--tools", "grep"}
			}
			m := w.script(t, name, []step{grep(fields{tool.filter: "*.txt"}), grep(fields{tool.filter: "*.{txt,pem}"}), grep(fields{}), grep(fields{"path": w.path("a")})}, flags...)
			m.told(0, "needle public")
			if m.told(1, "would reach"); name != "qwen" { // which cannot be given another input
				m.told(2, "needle public")
				m.told(3, "needle public")
			}
			if results := strings.Join(m.results, ""); strings.Contains(results, "s3cret") {
				t.Error(results)
			}
		})
	}
}
