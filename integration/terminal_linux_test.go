package integration

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A console is a person at a terminal, with an interactive shell in the project.
type console struct {
	t      testing.TB
	master *os.File

	mu     sync.Mutex
	screen string
	seen   int
}

const prompt = "<prompt>"

func (w *world) console() *console {
	need(w.t, "bash")
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(w.t, err)
	c := &console{t: w.t, master: master}
	must(w.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(w.t, err)
	tty, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(w.t, err)
	defer tty.Close()
	c.resize(24, 200)

	shell := exec.Command("bash", "--norc", "--noediting", "-i")
	shell.Dir, shell.Env = w.project, append([]string{"PS1=" + prompt}, w.env...)
	shell.Stdin, shell.Stdout, shell.Stderr = tty, tty, tty
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(w.t, shell.Start())
	w.t.Cleanup(func() {
		_ = shell.Process.Signal(syscall.SIGHUP)
		defer time.AfterFunc(time.Second, func() { _ = shell.Process.Kill() }).Stop() // it can miss the hang-up
		_ = shell.Wait()
		master.Close()
	})
	go func() {
		for buf := make([]byte, 4096); ; {
			n, err := master.Read(buf)
			if err != nil {
				return
			}
			c.mu.Lock()
			c.screen += string(buf[:n])
			c.mu.Unlock()
		}
	}()
	c.expect(prompt)
	return c
}

func (c *console) resize(rows, columns uint16) {
	must(c.t, unix.IoctlSetWinsize(int(c.master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
}

func (c *console) send(keys string) *console {
	_, err := c.master.WriteString(keys)
	must(c.t, err)
	return c
}

// enter types a line at the shell, and waits for its echo.
func (c *console) enter(line string) *console {
	c.t.Helper()
	c.send(line + "\r").expect(line + "\r\n")
	return c
}

// expect waits for text, and returns what came before it.
func (c *console) expect(text string) string {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		c.mu.Lock()
		before, _, found := strings.Cut(c.screen[c.seen:], text)
		if found {
			c.seen += len(before) + len(text)
		}
		screen := c.screen
		c.mu.Unlock()
		if found {
			return before
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("want %q after %q\non the screen:\n%s", text, before, screen)
		}
	}
}

// output returns all that a line typed at the shell prints.
func (c *console) output(line string) string {
	c.t.Helper()
	return c.enter(line).expect(prompt)
}

func TestTerminalBehavesAsOutside(t *testing.T) {
	t.Parallel()
	need(t, "python3", "curl")
	w := newWorld(t)
	site := serveHTTP(t, "127.0.0.1", nil)
	c := w.console()
	modes := c.output("stty -g")

	for _, code := range []string{"stty -g; stty size", `printf "a\nb\r\nc"`, "test -t 0 -a -t 1 -a -t 2 && echo x > /dev/tty", "seq 5000"} {
		if inside, outside := c.output("sbx run -c '"+code+"'"), c.output("bash -c '"+code+"'"); inside != outside {
			t.Errorf("%s: %q inside, %q outside", code, inside, outside)
		}
	}

	// Much output has the real terminal's modes changed for a moment.
	if inside, outside := c.output("sbx run seq 30000; stty -g"), c.output("seq 30000; stty -g"); inside != outside {
		t.Errorf("it ends in %q inside, and in %q outside", inside[max(0, len(inside)-200):], outside[len(outside)-200:])
	}

	c.enter(`sbx run -c 'trap "stty size; exit" WINCH; echo ready; while :; do sleep 0.02; done'`).expect("ready")
	c.resize(31, 201)
	c.expect("31 201")
	c.expect(prompt)

	// Ctrl-C and Ctrl-Z at a Python prompt, after which the network still works.
	c.enter("sbx run --allow-host localhost:" + site.port + " -- python3 -q").expect(">>> ")
	c.send("print('sl' + 'eeping'); __import__('time').sleep(300)\r").expect("sleeping")
	c.send("\x03").expect("KeyboardInterrupt")
	c.expect(">>> ")
	c.send("\x1a").expect("Stopped")
	c.expect(prompt)
	if now := c.output("stty -g"); now != modes {
		t.Errorf("while stopped the modes are %q, want %q", now, modes)
	}
	c.enter("fg").expect("python3")
	c.send("__import__('os').system('curl -sS " + site.url + "')\r").expect("hello from")
	c.send("exit(3)\r").expect(prompt)
	c.enter("echo $?").expect("3\r\n" + prompt)

	// Raw mode: one key with no Enter, and Ctrl-C as a plain byte.
	c.enter(`sbx run -c 'stty raw -echo; echo ready; head -c 2 | od -An -tx1'`).expect("ready\n")
	c.send("\x03\r").expect(" 03 0d")
	c.expect(prompt)
	if now := c.output("stty -g"); now != modes {
		t.Errorf("afterwards the modes are %q, want %q", now, modes)
	}
}

func TestTerminalJobControl(t *testing.T) {
	t.Parallel()
	c := newWorld(t).console()

	// Ctrl-C ends the shell's loop too, whether or not the command was reading.
	for _, code := range []string{"echo ready; exec sleep 300", "read x; echo ready; exec cat"} {
		c.enter(`bash -c 'for i in 1 2; do sbx run -c "` + code + `"; done'`)
		if strings.HasPrefix(code, "read") {
			c.send("\r")
		}
		c.expect("ready")
		c.send("\x03").expect(prompt)
		c.enter("echo $?").expect("130\r\n" + prompt)
	}

	c.enter(`sbx run -c 'echo ready; until test -e go; do sleep 0.02; done; echo finished' | cat`).expect("ready")
	c.send("\x1a").expect("Stopped")
	c.enter("touch go; bg; wait").expect("finished\r\n")
	c.expect(prompt)

	// An interactive shell inside has job control of its own.
	c.enter("sbx run -- env PS1=inner: bash --norc").expect("inner:")
	c.send("sh -c 'echo sl$0; exec sleep 300' eeping\r").expect("sleeping")
	c.send("\x1a").expect("Stopped")
	c.send("exec true\r").expect(prompt)
}

func TestTerminalInput(t *testing.T) {
	t.Parallel()
	need(t, "node")
	c := newWorld(t).console()

	// What is typed ahead of a command that does not read reaches the shell.
	c.send("sbx run -- true\recho ty$?ped\r").expect("ty0ped")
	c.expect(prompt)

	// After a longer one it is given back, or where the kernel forbids that, missed aloud.
	c.enter("sbx run -c 'echo ready; until read -t 0; do sleep 0.05; done'").expect("ready")
	legacy, err := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti")
	c.send("echo la$?ter\r").expect(map[bool]string{true: "la0ter", false: "type it again"}[err != nil || legacy[0] == '1'])
	c.expect(prompt)

	c.enter(`sbx run -c 'read -sp Password: x; echo "[${#x}]"'`).expect("Password:")
	if shown := c.send("hunter2\r").expect("[7]"); shown != "" {
		t.Errorf("the password was shown: %q", shown)
	}
	c.expect(prompt)

	// Node waits in epoll, which cannot be seen from outside.
	c.enter(`sbx run -- node -e 'console.log("ready"); process.stdin.on("data", d => console.log(d.length))'`).expect("ready\r\n")
	if shown := c.send("line\r").expect("5"); strings.Count(shown, "line") != 1 {
		t.Errorf("the line was shown as %q", shown)
	}
	c.send("\x04").expect(prompt)

	// A later stage of the pipeline keeps the keyboard.
	c.enter(`sbx run -- yes | (read y; echo ready; read x < /dev/tty; echo "got $x")`).expect("ready")
	c.send("key\r").expect("got key")
}
