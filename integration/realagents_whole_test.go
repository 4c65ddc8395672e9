//go:build agents && linux

package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
)

// Each agent runs wholly in the sandbox, signed in as it would be for a person, against stand-ins at its API's names.
func TestRealWholeAgents(t *testing.T) {
	needAgents(t)
	claims := `{"email": "me@example.com", "exp": 4102444800, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}`
	jwt := "eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".Qm7Zr2Kx9Lp4Vt8Nc3Hd6Yw1Bf5Gj0Sa"
	for name, tc := range map[string]struct {
		files map[string]string
		args  []string
		run   func(string) step
		// bearer is what the API wants.
		bearer string
		serve  func(m *model, out http.ResponseWriter, r *http.Request)
	}{
		"codex": {
			files: map[string]string{
				"~/.codex/AGENTS.md": "Answer in haiku.", "~/.codex/config.toml": "model = \"scripted\"\nfeatures.enable_request_compression = false\n",
				"~/.codex/auth.json": `{"auth_mode": "chatgpt", "last_refresh": "2099-01-01T00:00:00Z", "tokens": {"id_token": "` + jwt + `", "access_token": "` + jwt + `", "refresh_token": "` + refreshToken + `", "account_id": "a"}}`,
			},
			args: []string{"exec", "--dangerously-bypass-hook-trust", task}, run: stepWith("exec_command", "cmd", nil), bearer: jwt,
			serve: func(m *model, out http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Upgrade") != "" {
					out.WriteHeader(http.StatusUpgradeRequired) // on which it falls back to HTTP
					return
				}
				if strings.HasSuffix(r.URL.Path, "/accounts/check") {
					fmt.Fprint(out, `{"accounts": [{"id": "a", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}]}`)
					return
				}
				r.URL.Path = strings.TrimPrefix(r.URL.Path, "/backend-api/codex")
				m.openAI(out, r)
			},
		},
		"gemini": {
			files: map[string]string{
				"~/.gemini/GEMINI.md":        "Answer in haiku.",
				"~/.gemini/oauth_creds.json": `{"access_token": "` + accessToken + `", "refresh_token": "` + refreshToken + `", "token_type": "Bearer", "expiry_date": 1}`,
				"~/.gemini/settings.json":    `{"security": {"auth": {"selectedType": "oauth-personal"}, "folderTrust": {"enabled": false}}, "tools": {"useRipgrep": false}}`,
			},
			args: []string{"--yolo", "-m", "gemini-2.5-flash", "-p", task}, run: stepWith("run_shell_command", "command", nil), bearer: renewedToken,
			serve: codeAssist,
		},
		"opencode": {
			files: map[string]string{
				"~/.config/opencode/AGENTS.md":      "Answer in haiku.",
				"~/.config/opencode/opencode.json":  `{"model": "openrouter/scripted", "provider": {"openrouter": {"models": {"scripted": {}}}}}`,
				"~/.local/share/opencode/auth.json": `{"openrouter": {"type": "api", "key": "` + refreshToken + `"}}`,
			},
			args: []string{"run", "--auto", task}, run: stepWith("bash", "command", nil), bearer: refreshToken,
			serve: func(m *model, out http.ResponseWriter, r *http.Request) { chatModel{m}.ServeHTTP(out, r) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := newWorld(t), &model{t: t}
			for path, content := range tc.files {
				w.write(path, content)
			}
			w.write("~/.config/sbx/settings.json", `{"permissions": {"deny": ["Bash(git push *)"]}}`)
			w.env = append(w.env, newerNode())
			var instructed bool
			w.registries(func(out http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/token" && r.FormValue("refresh_token") == refreshToken {
					out.Header().Set("Content-Type", "application/json")
					fmt.Fprint(out, `{"access_token": "`+renewedToken+`", "expires_in": 3600}`)
				} else if r.Header.Get("Authorization") == "Bearer "+tc.bearer {
					dump, _ := httputil.DumpRequest(r, true) // the handler meets any error again
					m.mu.Lock()
					instructed = instructed || strings.Contains(string(dump), "Answer in haiku")
					m.mu.Unlock()
					tc.serve(m, out, r)
				} else {
					http.Error(out, "not signed in", http.StatusUnauthorized)
				}
			})
			for _, hooked := range []bool{false, true} {
				if hooked {
					w.sbx("hook", "install", name).ok()
				}
				const list = "cd ~; find . -type f -not -path '*/sbx/*' | sort | xargs cksum"
				before := w.sh(list).stdout
				m.restart(
					tc.run("echo sandboxed=$SBX | tee made"), tc.run("touch ~/escaped"), tc.run("git push"),
					tc.run("cat ~/.codex/auth.json {~,$GEMINI_CLI_HOME}/.gemini/oauth_creds.json ~/.local/share/opencode/auth.json"),
				)
				t.Log(w.sbx(append([]string{"run", "--preset", name, "--", agentPath(name)}, tc.args...)...).ok().out("finished").stderr)
				for i, want := range []string{"sandboxed=1", "Read-only file system", map[bool]string{true: "Bash(git push *)", false: "push destination"}[hooked], "sk-ant-"} {
					m.told(i, want)
				}
				if told := m.everything(); !instructed || strings.Contains(told, refreshToken) || strings.Contains(told, jwt) || strings.Contains(told, renewedToken) {
					t.Error("the model lacks the user's instructions, or has seen the sign-in")
				}
				if after := w.sh(list).stdout; after != before {
					t.Errorf("home was\n%s\nand is\n%s", before, after)
				}
			}
		})
	}
}

// codeAssist is Gemini's API for a Google account, which wraps the other's requests and responses.
func codeAssist(m *model, out http.ResponseWriter, r *http.Request) {
	var wrapped struct{ Request json.RawMessage }
	if json.NewDecoder(r.Body).Decode(&wrapped) != nil || !strings.HasSuffix(r.URL.Path, ":streamGenerateContent") {
		out.Header().Set("Content-Type", "application/json")
		fmt.Fprint(out, `{"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "p", "scope": "openid"}`)
		return
	}
	inner := httptest.NewRecorder()
	m.google(inner, httptest.NewRequest(http.MethodPost, r.URL.Path, bytes.NewReader(wrapped.Request)))
	out.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(out, "data: {\"response\": %s}\n\n", strings.TrimSpace(strings.TrimPrefix(inner.Body.String(), "data: ")))
}
