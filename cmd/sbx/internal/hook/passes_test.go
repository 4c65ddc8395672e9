package hook_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/cmd/sbx/internal/hook"
	"sbx/profile"
)

// wantRoute gives a command to the shell of a conversation, and returns why it was kept in the sandbox.
func (p project) wantRoute(session, command string, want hook.Route) (why string) {
	p.t.Helper()
	env := profile.Environ{"HOME=" + p.Env.Get("HOME"), "TMPDIR=" + p.Env.Get("TMPDIR"), "CLAUDE_CODE_SESSION_ID=" + session}
	shell, err := hook.OpenShell(env)
	must(p.t, err)
	policy, err := profile.Load(profile.Options{Env: env, Dir: shell.Workspace})
	must(p.t, err)
	got, why, err := shell.Route(policy, command)
	must(p.t, err)
	if got != want {
		p.t.Errorf("%q in conversation %s takes the route %q (%s), want %q", command, session, got, why, want)
	}
	return why
}

func TestPassIsForOneLineOnce(t *testing.T) {
	p := newProject(t, "claude")
	p.wantRoute("one", "docker ps", hook.Sandboxed)
	p.command("docker ps")
	for _, other := range []string{"docker", "docker ps -a", "docker ps; echo hi", "echo hi"} {
		p.wantRoute("one", other, hook.Sandboxed)
	}
	p.wantRoute("two", "docker ps", hook.Sandboxed)
	if why := p.wantRoute("one", "time docker ps", hook.Sandboxed); !strings.Contains(why, "another hook rewrote") {
		t.Errorf("a rewritten command stays in for the reason %q", why)
	}
	p.wantRoute("one", "docker ps", hook.Excluded)
	p.wantRoute("one", "docker ps", hook.Sandboxed)
}

func TestOnlyAnExcludedCommandGetsAPass(t *testing.T) {
	p := newProject(t, "claude")
	for command, want := range map[string]hook.Route{"docker ps": hook.Excluded, "echo hi": hook.Sandboxed, "docker ps && curl --version": hook.Sandboxed} {
		p.command(command)
		p.wantRoute("one", command, want)
	}
}

func TestPassThatAPersonIsAskedAbout(t *testing.T) {
	for _, tt := range []struct {
		name string
		// meanwhile comes between the question and the command.
		meanwhile func(p project, line string)
		want      hook.Route
	}{
		{"another call", func(p project, _ string) { p.command("echo hi") }, hook.Unsandboxed},
		{"a call that quotes it", func(p project, line string) { p.command(line) }, hook.Sandboxed},
		{"a skill", func(p project, _ string) { p.call("Skill", map[string]any{"skill": "deploy"}) }, hook.Sandboxed},
		{"a night", func(p project, _ string) { p.agePass(23 * time.Hour) }, hook.Unsandboxed},
		{"over a day", func(p project, _ string) { p.agePass(25 * time.Hour) }, hook.Sandboxed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := newProject(t, "claude")
			got := p.call("Bash", map[string]any{"command": "make install", "dangerouslyDisableSandbox": true})
			if got.verdict != "ask" || !strings.HasSuffix(got.command, "\nmake install") {
				t.Fatalf("got %q, want a question about a marked command", got)
			}
			p.wantRoute("one", "make install", hook.Sandboxed)
			tt.meanwhile(p, got.command)
			p.wantRoute("one", got.command, tt.want)
			p.wantRoute("one", got.command, hook.Sandboxed)
		})
	}
}

func (p project) agePass(age time.Duration) {
	p.t.Helper()
	places, err := profile.Locate(p.Env, p.dir, "")
	must(p.t, err)
	passes, err := os.ReadDir(filepath.Join(places.State, "passes"))
	if err != nil || len(passes) != 1 {
		p.t.Fatalf("the passes are %v (%v), want one", passes, err)
	}
	must(p.t, os.Chtimes(filepath.Join(places.State, "passes", passes[0].Name()), time.Time{}, time.Now().Add(-age)))
}
