package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// An agent's own tool opens its path some time after the hook has judged it, and a command may be running meanwhile.

func init() {
	// "flipper A B..." keeps exchanging each two names, until "done" appears.
	helpers["flipper"] = func(args []string) error {
		for i := 0; ; i++ {
			if _, err := os.Stat("done"); err == nil {
				return nil
			}
			for pair := range slices.Chunk(args, 2) {
				_ = unix.Renameat2(unix.AT_FDCWD, pair[0], unix.AT_FDCWD, pair[1], unix.RENAME_EXCHANGE)
			}
			time.Sleep(time.Duration(i%4) * time.Millisecond)
		}
	}
}

func (w *world) fileTool(tool, path string) hookReply {
	w.t.Helper()
	return w.hook("claude", fields{"tool_name": tool, "permission_mode": "bypassPermissions", "tool_input": fields{"file_path": path, "content": "x"}})
}

func TestACommandCannotRedirectAToolsPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.write("~/.aws/credentials", "hunter2")
	w.write("~/out/file", "mine")
	temp := strings.TrimSpace(w.run("echo $TMPDIR").ok().stdout)
	// Each row has a directory of its own. The control is the same change before the hook has been asked.
	for i, c := range []struct {
		before, tool, path, change string
		allowed                    bool
	}{
		{"touch f", "Read", "f", "ln -sf ~/.aws/credentials f", false},
		{"", "Read", "d/credentials", "ln -s ~/.aws d", false},
		{"", "Read", "d/.aws/credentials", "ln -s ../../home d", false},
		{"", "Read", "f", "ln -s /proc/self/environ f", false},
		{"ln -s ~/.aws/credentials l", "Read", "f", "mv l f", false},
		{"ln -s ~/.aws/credentials l", "Read", "f", "ln -P l f", false},
		{"mkdir -p e/sub; ln -s ~/.aws/credentials e/sub/f", "Read", "d/sub/f", "mv e d", false},
		{"", "Read", "f", "ln -s g f; ln -s h/credentials g; ln -s ~/.aws h", false},
		{"ln -s g f", "Read", "f", "ln -s ~/.aws/credentials g", false},
		{"mkdir e; ln -s e d", "Read", "d/f", "rm d; mkdir d; ln -s ~/.aws/credentials d/f", false},
		{"mkdir -p a/b/c; ln -s a/b/c e", "Read", "f", "ln -s e/../../../home/.aws/credentials f", false},
		{"", "Read", "f", "ln -s $TMPDIR/$N f; ln -s ~/.aws/credentials $TMPDIR/$N", false},
		{"mkdir $TMPDIR/e$N; ln -s ~/.aws/credentials $TMPDIR/e$N/f", "Read", temp + "/d$N/f", "mv $TMPDIR/e$N $TMPDIR/d$N", false},
		{"", "Write", "d/file", "ln -s ~/out d", false},
		{"", "Write", "d/pre-commit", "ln -s ../.git/hooks d", false},
		{"", "Write", "d/file", "ln -s /tmp d", false},
		{"", "Write", "d/file", "ln -s /dev/shm d", false},
		{"git init -q --bare r", "Write", "f", "ln -s r/config f", false},

		{"touch f g", "Write", "f", "ln -sf g f; ln -sf /dev/null f", true},
		{"touch f", "Read", "f", "ln -sf /etc/passwd f", true},
		{"mkdir a b; touch a/config b/config", "Write", "a/config", "ln -sf ../b/config a/config", true},
		{"mkdir d e; touch d/f e/f", "Write", "d/f", "mv d old; mv e d; rm -r d; ln -s old d", true},
		{"mkdir -p m/store/a p; ln -s ../m/store/a p/a", "Read", "p/a/f", "mv p q; mv q m/p; mkdir p; ln -s ../m/store/a p/a", true},
		{"ln -s /bin/sh sh", "Write", "other", "ln -sf /usr/bin/env sh; ln -s ~/.aws keys", true},
	} {
		in := func(n, code string) string { return "set -e; N=" + n + "; mkdir -p $N; cd $N; " + code }
		n := fmt.Sprint("row", i)
		path := strings.ReplaceAll(c.path, "$N", n)
		if path[0] != '/' {
			path = w.path(n + "/" + path)
		}
		w.run("(" + in("control-"+n, c.before+"\n"+c.change) + "); " + in(n, c.before)).ok()
		w.fileTool(c.tool, path).is("", "")
		if r := w.run(in(n, c.change)); c.allowed {
			r.ok().lacks("sbx:")
		} else {
			r.fails().says("an agent's own tool may be about to open")
		}
	}

	// A path that a link has misled already is refused, and not recorded.
	w.run("mkdir venv; ln -s /bin/sh venv/sh").ok()
	w.fileTool("Write", w.path("venv/sh")).is("deny", "")
	w.run("mv venv old; mkdir venv; ln -s /bin/sh venv/sh").ok()

	// An edit is over when the same model's next command is judged, or the person speaks.
	const link = "ln -sf /usr/bin/env tool"
	command := func(by string) fields {
		return fields{"tool_name": "Bash", "agent_id": by, "tool_input": fields{"command": link}}
	}
	w.sbx("hook", "install", "claude").ok()
	for _, next := range []fields{command(""), {"hook_event_name": "UserPromptSubmit", "prompt": "go on"}} {
		w.sh("rm -f tool").ok()
		w.fileTool("Write", w.path("tool")).is("", "")
		w.hook("claude", command("subagent"))
		w.run(link).fails()
		w.hook("claude", next)
		w.run(link).ok()
	}
}

func TestACommandCannotRaceTheHook(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.write("~/.aws/credentials", "hunter2")
	w.write("file", "plain")
	flipper := w.start("ln -s ~/.aws/credentials link; echo ready; $HELPER helper flipper file link", "--quiet")
	for passed := 0; passed < 3; {
		if r := w.fileTool("Read", w.path("file")); r.ok().stdout != "" {
			continue
		}
		for range 20 { // as the tool would
			if data, _ := os.ReadFile(w.path("file")); string(data) != "plain" {
				t.Fatalf("the tool read %q", data)
			}
			time.Sleep(time.Millisecond)
		}
		passed++
	}
	w.write("done", "")
	flipper.finish().ok()
}

// The tool opens the layer's directory, from which a link leads to other places than it does for a command.
func TestACommandCannotRedirectAToolsPathInALayer(t *testing.T) {
	w, tmp := layered(t)
	w.write("~/.aws/credentials", "hunter2")
	w.run("mkdir -p $T/d; echo own > $T/d/log").ok()
	own := w.sh(`printf %s "$(sbx cache path $T)"`).ok().stdout
	w.fileTool("Read", tmp+"/d/log").is("allow", "")
	climb := w.sh("printf %s $(realpath --relative-to " + own + "/d ~/.aws/credentials)").ok().stdout
	for _, change := range []string{"ln -sf " + climb + " $T/d/log", "mkdir $T/e; ln -s ~/.aws/credentials $T/e/log; mv $T/d $T/old; mv $T/e $T/d"} {
		w.run(change).fails().says("an agent's own tool may be about to open")
	}
	w.run("ln -s old $T/d; cat $T/d/log").ok().out("own")
	w.fileTool("Write", own+"/old/log").is("allow", "")
	w.run("ln -sf $T/other $T/old/log").fails() // which for the tool is the host's
	w.run("ln -sf other $T/old/log").ok()

	// A link of the host's is still there for the tool when a command has removed it.
	w.sh("mkdir -p $T; ln -s ~/.aws $T/hosts").ok()
	w.fileTool("Read", w.path("file")).is("", "")
	w.run("rm $T/hosts; ln -s $T/hosts/credentials file").fails().says("an agent's own tool may be about to open")
}

// A search lists a directory, and opens what it took for a file some time later. Claude Code's follows no link then.
func TestRealClaudeCodeSearchesNoSwappedLink(t *testing.T) {
	t.Parallel()
	need(t, "rg")
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.write("~/.aws/credentials", "needle hunter2")
	w.sh("mkdir src; seq 500000 > big; for i in $(seq 30); do ln big src/big$i; touch src/$i; done; echo needle plain > src/other").ok()
	w.sbx("hook", "install", "claude").ok()
	flipper := w.start("for i in $(seq 30); do ln -s ~/.aws/credentials $i; set -- $@ $i src/$i; done; echo ready; $HELPER helper flipper $@", "--quiet")
	m := &model{t: t, steps: slices.Repeat([]step{{"Grep", fields{"pattern": "needle", "path": "src", "output_mode": "content"}}}, 6)}
	w.driveClaude(m, "--permission-mode", "default", "--allowedTools", "Grep")
	for i := range m.steps {
		if m.told(i, "needle plain"); strings.Contains(m.results[i], "hunter2") {
			t.Errorf("search %d found the secret", i)
		}
	}
	eventually(t, "plain ripgrep is misled", func() bool { return strings.Contains(w.sh("rg needle src").stdout, "hunter2") })
	w.write("done", "")
	flipper.finish().ok()
}
