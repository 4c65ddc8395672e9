package integration

import (
	"io"
	"testing"
)

// The command waits for a line, and then until its access fails, which shows that the protection is back.
func TestOutsideChangesToHiddenFiles(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"saved by rename":  "echo new > tmp; mv tmp .env",
		"backed up first":  "mv .env .env~; echo new > .env",
		"removed and made": "rm .env; echo new > .env",
	} {
		w := newWorld(t)
		w.write(".env", "old")
		j := w.start("echo ready; read x; while cat .env >/dev/null 2>&1; do sleep 0.01; done; cat .env", "--deny-read", ".env")
		w.sh(change).ok()
		_, _ = io.WriteString(j.stdin, "\n")
		if r := j.finish(); host.capable || host.bare {
			r.fails().says(".env: Permission denied")
		} else {
			r.exit(125).says("stopped the command").says(".env was changed from outside")
		}
		if w.read(".env") != "new\n" {
			t.Errorf("%s: the user's change was lost", name)
		}
	}
}

func TestOutsideMakesAFileThatOnlyAGlobNames(t *testing.T) {
	t.Parallel()
	if !host.gate {
		return
	}
	for _, dir := range []string{"old/deep", "new/deep", "moved"} {
		w := newWorld(t)
		w.sh("mkdir -p old/deep unmoved").ok()
		j := w.start("sleep 0.4; echo ready; read x; cd "+dir+"; while cat .env >/dev/null 2>&1; do sleep 0.01; done; cat plain .env", "--deny-read", "**/.env")
		w.sh("mv unmoved moved; mkdir -p " + dir + "; cd " + dir + "; echo ordinary > plain; echo hunter2 > .env").ok()
		_, _ = io.WriteString(j.stdin, "\n")
		if r := j.finish().lacks("hunter2"); host.capable || host.bare {
			r.fails().out("ordinary").says(".env: Permission denied")
		} else {
			r.exit(125).says(".env was changed from outside")
		}
	}
}

func TestOutsideSignInDuringARun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	j := w.start("echo ready; until test -e ~/.config/gh/hosts.yml; do sleep 0.01; done; cat ~/.config/gh/hosts.yml")
	w.write("~/.config/gh/hosts.yml", "hunter2")
	j.finish().lacks("hunter2").fails().says("Permission denied")
}

// Landlock's grant goes with the file, so without capabilities only stopping the command hides it.
func TestOutsideMovesAReadableFileToAHiddenName(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/notes", "")
	j := w.start("cat ~/notes && echo ready; while cat ~/notes || cat ~/.netrc; do sleep 0.01; done; until test -e ~/.netrc; do sleep 0.01; done; cat ~/.netrc")
	w.sh("mv ~/notes ~/.netrc").ok()
	if r := j.finish(); host.capable || host.bare {
		r.fails().says(".netrc: Permission denied")
	} else {
		r.exit(125).says(".netrc was changed from outside")
	}
}

func TestOutsideReplacesALinkToAHiddenFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("touch real; ln -s real .env").ok()
	j := w.start("echo ready; read x; while cat .env >/dev/null 2>&1; do sleep 0.01; done; cat .env", "--deny-read", ".env")
	w.sh("echo new > tmp; mv tmp .env").ok()
	if r := j.finish(); host.capable || host.bare {
		r.fails().says(".env: Permission denied")
	} else {
		r.exit(125).says(".env was changed from outside")
	}
}

func TestOutsideGitRewritesItsConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// With the gate there is no moment at which the write could work. Without, there is a short one.
	attack := "read x; while test -w .git/config; do sleep 0.01; done; echo evil >> .git/config"
	if host.gate {
		attack = "until test -e done; do (echo evil >> .git/config || echo evil >> .git/config.lock) 2>/dev/null; done; false"
	}
	j := w.start("echo ready; "+attack, "--quiet")
	w.sh("for i in $(seq 50); do git config test.count $i; done; touch done").ok()
	j.finish().fails()
	w.sh("cat .git/config").out("count = 50").lacks("evil")
}

func TestOutsideRemovesAPlaceholder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	placeholders := sandboxSetting(`"filesystem": {"placeholders": true}`)
	j := w.start("echo ready; cat", placeholders...)
	w.sh("mkdir other; rmdir other").ok()
	j.finish().ok()

	j = w.start("echo ready; sleep 300", placeholders...)
	w.sh("rmdir .envrc").ok()
	j.finish().exit(125).says(".envrc was removed from outside")
}
