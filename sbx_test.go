package sbx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	_ "unsafe" // for linkname

	"sbx"
	"sbx/profile"
)

//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func init() { managedDir = "$HOME/managed" }

func command(ctx context.Context, t *testing.T, code string) *sbx.Cmd {
	home, err := os.MkdirTemp("/tmp", "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	cmd := sbx.CommandContext(ctx, "sh", "-c", code)
	cmd.Dir, cmd.Env = filepath.Join(home, "project"), []string{"HOME=" + home, "TMPDIR=" + home, "PATH=/usr/bin:/bin"}
	if err := os.Mkdir(cmd.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return cmd
}

func TestStreamsAndStatus(t *testing.T) {
	cmd := command(t.Context(), t, "cat; echo error >&2; exit 3")
	cmd.Stdin = strings.NewReader("input\n")
	out, err := cmd.CombinedOutput()
	if _, ok := errors.AsType[*sbx.ExitError](err); !ok || sbx.ExitCode(err) != 3 || string(out) != "input\nerror\n" {
		t.Errorf("got %q, %v", out, err)
	}
	if cmd.Run() == nil || cmd.Wait() == nil {
		t.Error("a Cmd ran twice")
	}
}

func TestOutputCanBeReadBeforeWait(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := command(t.Context(), t, "touch ~/refused || echo refused")
	cmd.Stdout = w
	err = cmd.Start()
	w.Close()
	out, _ := io.ReadAll(r)
	if err := errors.Join(err, cmd.Wait()); err != nil || string(out) != "refused\n" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestSignal(t *testing.T) {
	cmd := command(t.Context(), t, "exec sleep 300")
	if err := errors.Join(cmd.Start(), cmd.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if code := sbx.ExitCode(cmd.Wait()); code != 143 {
		t.Errorf("exit status %d, want 143", code)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd := command(ctx, t, "sleep 300")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	cancel()
	if code := sbx.ExitCode(cmd.Wait()); code != 137 {
		t.Errorf("exit status %d, want 137", code)
	}
}

func TestAskAndObserve(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	for answer, want := range map[sbx.Answer]profile.Verdict{sbx.ForRun: profile.Allow, sbx.No: profile.Deny} {
		get := "curl -fs --noproxy '' " + server.URL
		cmd := command(t.Context(), t, get+"; "+get)
		var asked []string
		var verdicts []profile.Verdict
		cmd.Ask = func(_ context.Context, q sbx.Question) sbx.Answer {
			asked = append(asked, q.Target.String())
			return answer
		}
		cmd.Observe = func(e sbx.Event) { verdicts = append(verdicts, e.Verdict) }
		out, _ := cmd.Output()
		if fmt.Sprint(asked, verdicts) != fmt.Sprint([]string{"127.0.0.1:" + port}, []profile.Verdict{want, want}) || (string(out) == "hellohello") != (want == profile.Allow) {
			t.Errorf("answer %v: asked %v, saw %v, got %q", answer, asked, verdicts, out)
		}
	}
}

func TestRunsLeaveNothingInTheCaller(t *testing.T) {
	run := func() (descriptors, goroutines int) {
		cmd := command(t.Context(), t, "touch ~/refused; true")
		cmd.Settings.AllowHosts = []string{"allowed.test"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		open, _ := os.ReadDir("/dev/fd")
		return len(open), runtime.NumGoroutine()
	}
	descriptors, goroutines := run()
	for range 10 {
		if now, _ := run(); now > descriptors {
			t.Fatalf("%d descriptors after the first run, and now %d", descriptors, now)
		}
	}
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines after the first run, and now %d", goroutines, runtime.NumGoroutine())
		}
	}
}

func TestLimitsBeforeStart(t *testing.T) {
	if limits := sbx.Command("true").Limits(); limits != (sbx.Limits{}) {
		t.Errorf("got %+v", limits)
	}
}
