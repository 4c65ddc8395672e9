package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// quickRaceExit spares a binary with the race detector a second's sleep at each exit.
const quickRaceExit = "GORACE=atexit_sleep_ms=0"

// A world is a throwaway home, a git repository beside it, and a clean environment.
type world struct {
	t                   testing.TB
	root, home, project string
	env                 []string
	tls                 *tls.Config
}

// patience bounds whatever a test waits for. It is not a measure of speed.
const patience = 90 * time.Second

func cleanEnv(home string) []string {
	return []string{
		"HOME=" + home, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.Getenv("TMPDIR"), "LANG=C.UTF-8", "TERM=xterm",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
		"GOTOOLCHAIN=local", quickRaceExit, "npm_config_update_notifier=false", "npm_config_audit=false", "npm_config_fund=false",
		"HELPER=" + filepath.Join(scratch, "bin", "tests"),
	}
}

func newWorld(t testing.TB) *world {
	t.Helper()
	root, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { removeAll(root) })
	w := &world{t: t, root: root, home: filepath.Join(root, "home"), project: filepath.Join(root, "project")}
	w.env = cleanEnv(w.home)
	must(t, errors.Join(os.Mkdir(w.home, 0o755), os.Mkdir(w.project, 0o755)))
	w.sh("git init -q -b main").ok()
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// skip fails in CI, where a sandbox test that does not run proves nothing.
func skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("cannot skip in CI: " + why)
	}
	t.Skip(why)
}

func need(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			skip(t, tool+" is not installed")
		}
	}
}

// path resolves "~/x" in the home directory and the rest in the project.
func (w *world) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(w.home, rest)
	}
	return filepath.Join(w.project, name)
}

func (w *world) write(name, content string) string {
	w.t.Helper()
	must(w.t, os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	must(w.t, os.WriteFile(w.path(name), []byte(content), 0o644))
	return w.path(name)
}

func (w *world) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	must(w.t, err)
	return string(data)
}

func (w *world) exists(name string) bool {
	_, err := os.Lstat(w.path(name))
	return err == nil
}

// list returns the names in a directory, joined by spaces.
func (w *world) list(name string) string {
	w.t.Helper()
	entries, err := os.ReadDir(w.path(name))
	must(w.t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return strings.Join(names, " ")
}

// command prepares a program to run in the project. It is killed when the test ends.
func (w *world) command(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.project, slices.Clone(w.env), patience
	return cmd
}

// A result is how a program ended. Its methods fail the test and can be chained.
type result struct {
	t              testing.TB
	args           []string
	code           int
	stdout, stderr string
}

func (w *world) exec(cmd *exec.Cmd) result {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || errors.Is(err, exec.ErrWaitDelay) {
		w.t.Fatalf("%q: %v", cmd.Args, err)
	}
	return result{w.t, cmd.Args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// sh runs shell code outside the sandbox.
func (w *world) sh(code string) result {
	w.t.Helper()
	return w.exec(w.command("sh", "-ec", code))
}

func (w *world) sbx(args ...string) result {
	w.t.Helper()
	return w.exec(w.command(sbxPath, args...))
}

// run runs shell code in the sandbox.
func (w *world) run(code string, flags ...string) result {
	w.t.Helper()
	return w.sbx(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-ec", code})...)
}

func (r result) want(holds bool, what string) result {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("%q: want %s\nexit %d\nstdout: %s\nstderr: %s", r.args, what, r.code, r.stdout, r.stderr)
	}
	return r
}

func (r result) ok() result { r.t.Helper(); return r.want(r.code == 0, "success") }

// fails wants the command's own failure, not sbx's.
func (r result) fails() result {
	r.t.Helper()
	return r.want(r.code != 0 && r.code != 125 && r.code != 127, "the command to fail")
}

func (r result) exit(code int) result { r.t.Helper(); return r.want(r.code == code, "another status") }

func (r result) out(s string) result {
	r.t.Helper()
	return r.want(strings.Contains(r.stdout, s), "on stdout: "+s)
}

func (r result) says(s string) result {
	r.t.Helper()
	return r.want(strings.Contains(r.stderr, s), "on stderr: "+s)
}

func (r result) lacks(s string) result {
	r.t.Helper()
	return r.want(!strings.Contains(r.stdout+r.stderr, s), "no "+s)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}
