package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	_ "unsafe" // for linkname

	"sbx"
)

//go:linkname managedDir sbx/profile.managedDir
var managedDir string

// soakSize is the full figure under "make soak", and the short one otherwise.
func soakSize(short, full int) int {
	if os.Getenv("SBX_TEST_SOAK") == "full" {
		return full
	}
	return short
}

func TestSoakRuns(t *testing.T) {
	w := newWorld(t)
	mounts := w.sh("cat /proc/self/mounts").stdout
	random := rand.New(rand.NewPCG(1, 2))
	var runs sync.WaitGroup
	turns := make(chan struct{}, 32)
	for i := range soakSize(48, 5000) {
		turns <- struct{}{}
		flags := sandboxSetting(fmt.Sprintf(`"filesystem": {"placeholders": %t}, "network": {"allowedDomains": ["allowed.test"]}`, i%4 == 0 && !differs(t)))
		cmd := w.command(sbxPath, slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", `sh -c 'sleep 300; :' "$0" & echo ok`, w.root})...)
		kill, after := random.IntN(5) == 0, time.Duration(random.IntN(300))*time.Millisecond
		runs.Go(func() {
			defer func() { <-turns }()
			var out strings.Builder
			cmd.Stdout, cmd.Stderr = &out, &out
			err := cmd.Start()
			if err == nil && kill {
				defer time.AfterFunc(after, func() { _ = cmd.Process.Kill() }).Stop()
			}
			if err = errors.Join(err, cmd.Wait()); (err != nil || !strings.HasPrefix(out.String(), "ok\nsbx: killed what")) && (!kill || cmd.ProcessState.ExitCode() != -1) {
				t.Errorf("run %d: %v: %s", i, err, out.String())
			}
		})
	}
	runs.Wait()
	network, _ := os.Readlink("/proc/self/ns/net")
	eventually(t, "no process is left", func() bool {
		procs, _ := filepath.Glob("/proc/[0-9]*")
		return !slices.ContainsFunc(procs, func(proc string) bool {
			args, _ := os.ReadFile(proc + "/cmdline")
			its, _ := os.Readlink(proc + "/ns/net")
			// The outer bubblewrap, which outlasts init, stays in the tests' namespace.
			return isAlive(proc) && (strings.Contains(string(args), w.root) || isolated && its == network && strings.Contains(string(args), "--sbx-init"))
		})
	})
	w.run("true").ok()
	if tree, journals := w.list("."), w.list("~/.local/state/sbx/runs"); tree != ".git" || journals != "" || w.sh("cat /proc/self/mounts").stdout != mounts {
		t.Errorf("left behind: files %q, journals %q, or a mount", tree, journals)
	}
}

func init() {
	// "load ADDRESS" does as each line of its input says: "hold N" or "churn N".
	helpers["load"] = func(args []string) error {
		fmt.Println("ready")
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
			kind, size, _ := strings.Cut(lines.Text(), " ")
			n, _ := strconv.Atoi(size)
			if err := map[string]func(string, int) error{"hold": hold, "churn": churn}[kind](args[0], n); err != nil {
				return err
			}
		}
		return nil
	}
}

// The server's first byte of input says what it is to do.
const (
	doEcho = iota
	doDie
	doStream
)

func exchange(conn net.Conn, do byte) error {
	if _, err := conn.Write([]byte{do}); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

func hold(address string, n int) error {
	var open []net.Conn
	for i := range n {
		conn, err := dialVia(address, i%2 == 0 || !host.capable)
		if err != nil {
			return err
		}
		defer conn.Close()
		open = append(open, conn)
	}
	for _, conn := range open {
		if err := exchange(conn, doEcho); err != nil {
			return err
		}
	}
	return nil
}

func churn(address string, n int) error {
	for i := range n {
		conn, err := dialVia(address, i%2 == 0 || !host.capable)
		if err != nil {
			return err
		}
		switch do := byte(i % 3); do {
		case doDie:
			_ = exchange(conn, do) // the reset may overtake the first byte
			_, _ = io.Copy(io.Discard, conn)
		default:
			err = exchange(conn, do)
		}
		_ = conn.(*net.TCPConn).SetLinger(0)
		if conn.Close(); err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
	}
	return nil
}

func serveLoad(t *testing.T) (port string) {
	chunk := make([]byte, 32<<10)
	return serveTCP(t, "allowed.test", func(conn net.Conn) {
		var do [1]byte
		switch _, _ = conn.Read(do[:]); do[0] {
		case doEcho:
			_, _ = conn.Write(do[:])
			echo(conn)
		case doDie:
			_, _ = conn.Write(chunk)
			_ = conn.(*net.TCPConn).SetLinger(0)
		case doStream:
			for err := error(nil); err == nil; {
				_, err = conn.Write(chunk)
			}
		}
	})
}

// The launcher is this process, so that its goroutines and heap can be seen.
func TestSoakProxy(t *testing.T) {
	managedDir = "$HOME/managed"
	w := newWorld(t)
	port := serveLoad(t)
	orders, input := io.Pipe()
	output, answers := io.Pipe()
	cmd := sbx.CommandContext(t.Context(), os.Args[0], helperArg, "load", "allowed.test:"+port)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = w.project, append(w.env, hostVar+"="+host.name), orders, answers, answers
	cmd.Settings.AllowHosts = []string{"allowed.test"}
	must(t, cmd.Start())
	lines := bufio.NewScanner(output)
	lines.Scan()
	order := func(kind string, n int) {
		if fmt.Fprintln(input, kind, n); !lines.Scan() || lines.Text() != "done" {
			t.Fatalf("%s %d: %s", kind, n, lines.Text())
		}
	}
	type level struct{ descriptors, goroutines, heap int }
	measure := func() level {
		runtime.GC() // twice, to empty the pools of buffers and pipes
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		open, _ := os.ReadDir("/proc/self/fd")
		return level{len(open), runtime.NumGoroutine(), int(stats.HeapAlloc)}
	}
	order("hold", 2)
	idle := measure()
	order("hold", soakSize(300, 5000))
	order("churn", soakSize(600, 100_000))
	// The runtime keeps the records of goroutines that have ended, for reuse.
	const slack = 16 << 20
	eventually(t, fmt.Sprintf("the launcher is back at %+v", idle), func() bool {
		now := measure()
		return now.descriptors <= idle.descriptors && now.goroutines <= idle.goroutines && now.heap <= idle.heap+slack
	})
	t.Logf("idle %+v, afterwards %+v", idle, measure())
	input.Close()
	must(t, cmd.Wait())
}

// The binary relays on one processor, which the test above does not.
func TestSoakBinary(t *testing.T) {
	w := newWorld(t)
	args := append(sbxRun(), os.Args[0], helperArg, "load", "allowed.test:"+serveLoad(t))
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...) // it may take longer than the world's patience
	cmd.Dir, cmd.Env = w.project, append(w.env, hostVar+"="+host.name)
	j := w.startCommand(cmd)
	order := func(kind string, n int) {
		fmt.Fprintln(j.stdin, kind, n)
		if line := j.line(); line != "done" {
			t.Fatalf("%s %d: %s", kind, n, line)
		}
	}
	sockets := func() (n int) {
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", j.Process.Pid))
		for _, fd := range open {
			if target, _ := os.Readlink(fd); strings.HasPrefix(target, "socket:") {
				n++
			}
		}
		return n
	}
	idle := sockets()
	if idle == 0 {
		t.Fatal("the launcher's listeners cannot be seen")
	}
	order("hold", soakSize(300, 5000))
	order("churn", soakSize(600, 100_000))
	eventually(t, fmt.Sprintf("the launcher is back at %d sockets", idle), func() bool { return sockets() <= idle })
	j.finish().ok()
}
