//go:build agents && linux

package integration

import (
	"strings"
	"testing"
)

func TestRealAgentsShareTmpWithTheirCommands(t *testing.T) {
	for name, edit := range map[string]func(path string) step{
		"opencode": stepWith("edit", "filePath", fields{"oldString": "host", "newString": "edit"}),
		"pi":       stepWith("edit", "path", fields{"edits": []fields{{"oldText": "host", "newText": "edit"}}}),
		"copilot":  stepWith("edit", "path", fields{"old_str": "host", "new_str": "edit"}),
		"cline":    stepWith("editor", "path", fields{"old_text": "host", "new_text": "edit"}),
	} {
		t.Run(name, func(t *testing.T) {
			w, tmp := layered(t)
			a := realAgents[name]
			w.sbx("hook", "install", name).ok()
			w.sh("mkdir $T; echo from-host > $T/host; echo stale > $T/out.log").ok()
			defer w.unchanged("$T")()
			steps := []step{
				a.run("cd " + tmp + "; echo from-command > out.log; echo only-inside > made; cat y new/y; true"),
				a.read(tmp + "/out.log"), a.read(tmp + "/made"),
				a.write(tmp + "/y"), a.write(tmp + "/new/y"), a.run("cd " + tmp + "; echo got-$(cat y new/y | tr -d '\\n')"),
				a.read(tmp + "/host"), edit(tmp + "/host"), a.run("cat " + tmp + "/host"), a.read(tmp + "/host"),
			}
			if name == "cline" {
				steps = append(steps, step{"read_files", fields{"files": []any{w.write("plain", "in-project"), fields{"path": tmp + "/made", "start_line": 1}}}})
			}
			m := w.script(t, name, steps)
			for i, want := range []string{"No such file", "from-command", "only-inside", "", "", "got-xx", "from-host", "", "from-edit", "from-edit", "only-inside"}[:len(steps)] {
				m.told(i, want)
			}
			if all := m.everything(); strings.Contains(all, "Call the tool again") {
				t.Errorf("a call was refused: %s", all)
			}
		})
	}
}
