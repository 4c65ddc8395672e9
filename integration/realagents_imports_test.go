//go:build agents && linux

package integration

import (
	"net/http"
	"testing"
)

// Each of these follows imports. The user's own, and one of an open file, show that.
func TestRealAgentsImportNoHiddenFile(t *testing.T) {
	for name, file := range map[string]string{"gemini": "GEMINI.md", "qwen": "QWEN.md", "goose": ".goosehints", "copilot": "AGENTS.md"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write(userSettings, hidingSecrets)
			w.sh("echo MARKhidden > secret.md; echo MARKusers > secret2.md; echo MARKopen > open.md; echo @secret2.md > " + file).ok()
			w.sbx("hook", "install", name).ok()
			w.run("echo @open.md @next.md >> " + file + "; echo @secret.md > next.md").ok()
			m := &model{t: t}
			seen := &witness{model: chatModel{m}}
			if name == "gemini" {
				seen.model = http.HandlerFunc(m.google)
				w.driveGeminiAt(serveHTTP(t, "127.0.0.1", seen).url, false)
			} else {
				env, args := realAgents[name].start(w, serveHTTP(t, "127.0.0.1", seen).url+"/v1")
				w.drive(name, append(env, newerNode()), args...).ok().out("finished")
			}
			if got := seen.saw(); got != "MARKopen MARKusers" {
				t.Errorf("the model saw %s", got)
			}
		})
	}
}
