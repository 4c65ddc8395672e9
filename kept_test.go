package sbx_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sbx"
	"sbx/profile"
)

func TestOpenSandboxRunsManyCommands(t *testing.T) {
	alone := command(t.Context(), t, "")
	sandbox, err := sbx.Open(profile.Options{Dir: alone.Dir, Env: alone.Env})
	if err != nil {
		t.Fatal(err)
	}
	defer sandbox.Close()
	// What it leaves running holds the pipe of its output, and goes on writing there.
	out, err := sandbox.Command("sh", "-c", `(trap 'touch closed; exit' TERM; touch up; while :; do sleep 0.01; echo >&2; done) & until [ -e up ]; do :; done; echo $!`).CombinedOutput()
	if err != nil {
		t.Fatal(err)
	}
	var commands sync.WaitGroup
	for range 10 {
		commands.Go(func() {
			cmd := sandbox.Command("sh", "-c", "sleep 0.05; kill -0 "+strings.TrimSpace(string(out))+" && cat && pwd && touch "+alone.Dir+"/made")
			cmd.Stdin, cmd.Dir = strings.NewReader("in "), "/usr"
			if got, err := cmd.Output(); err != nil || string(got) != "in /usr\n" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	commands.Wait()
	var messages strings.Builder
	refused := sandbox.Command("touch", "../outside")
	refused.Messages = &messages
	if _, ran := errors.AsType[*sbx.ExitError](refused.Run()); !ran || !strings.Contains(messages.String(), "blocked write") {
		t.Errorf("a write outside gave %q", messages.String())
	}
	sandbox.Close()
	if _, err := os.Stat(filepath.Join(alone.Dir, "closed")); err != nil {
		t.Errorf("Close sent no SIGTERM: %v", err)
	}
	if sandbox.Command("true").Run() == nil {
		t.Error("a command ran in a closed sandbox")
	}
}
