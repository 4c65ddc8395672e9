package integration

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A witness stands before a model, and keeps each word starting with "MARK" that an agent sends it.
type witness struct {
	model http.Handler
	mu    sync.Mutex
	marks []string
}

func (s *witness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the model finds it short
	s.mu.Lock()
	s.marks = append(s.marks, regexp.MustCompile(`MARK[a-z]+`).FindAllString(string(body), -1)...)
	s.mu.Unlock()
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.model.ServeHTTP(w, r)
}

func (s *witness) saw() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(s.marks))), " ")
}

func TestRealClaudeCodeImportsNoHiddenFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t).stopKeptAtEnd()
	w.write(userSettings, hidingSecrets)
	w.sh(`mkdir -p a b .claude/skills/s; echo x | tee a/x > b/x; echo MARKhidden | tee secret > .env; echo MARKusers > secret2; echo MARKopen > a/open; echo MARKskill > ref
		echo @secret2 > CLAUDE.md; printf '%s\n' --- 'description: d' --- 'See @ref' > .claude/skills/s/SKILL.md`).ok()
	w.sbx("hook", "install", "claude").ok()
	w.run("echo @.env >> CLAUDE.md").ok()
	skill := step{"Skill", fields{"skill": "s", "args": "and @secret"}}
	m := &model{t: t, steps: []step{
		bashStep("echo @open @next > a/CLAUDE.md; echo @../secret > a/next"), {"Read", fields{"file_path": w.path("a/x")}},
		{"Write", fields{"file_path": w.path("b/CLAUDE.md"), "content": "@../.env"}}, bashStep("cat b/x"),
		skill, bashStep("ln -sf secret ref"), skill,
	}}
	seen := &witness{model: http.HandlerFunc(m.anthropic)}
	env := []string{"ANTHROPIC_BASE_URL=" + serveHTTP(t, "127.0.0.1", seen).url, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "SHELL=/bin/bash"}
	w.drive("claude", env, "-p", "tidy the project", "--permission-mode", "acceptEdits", "--allowedTools", "Bash", "Skill").ok().out("finished")
	m.told(2, "which commands cannot read")
	m.told(6, "which commands cannot read")
	w.drive("claude", env, "-p", "/s").out("which commands cannot read")
	if got := seen.saw(); got != "MARKopen MARKskill MARKusers" {
		t.Errorf("the model saw %s", got)
	}
}
