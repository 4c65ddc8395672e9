package selfpipe

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
)

func TestCatch(t *testing.T) {
	if _, ok := Catch(); ok {
		t.Fatal("caught signals that the program has not given up")
	}
	ignored := func() string {
		out, err := exec.Command("grep", "SigIgn", "/proc/self/status").Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(out))
	}
	signal.Ignore(syscall.SIGHUP)
	before := ignored()
	Allowed = true
	fd, ok := Catch()
	if !ok {
		t.Fatal("caught nothing")
	}
	if after := ignored(); after != before {
		t.Errorf("a child has %s, and had %s", after, before)
	}
	pipe := os.NewFile(uintptr(fd), "signals")
	for _, sig := range Signals {
		defer Release(sig)
		if err := syscall.Kill(os.Getpid(), sig); err != nil {
			t.Fatal(err)
		} else if swap(sig, nil).handler != handlerAddress() {
			if sig == syscall.SIGTERM {
				t.Error("SIGTERM is not caught")
			}
			continue
		}
		var got [1]byte
		if _, err := io.ReadFull(pipe, got[:]); err != nil || syscall.Signal(got[0]) != sig || sig == syscall.SIGHUP {
			t.Errorf("after %v the pipe had %d, %v", sig, got[0], err)
		}
	}
}
