package integration

import (
	"os"
	"testing"
)

func TestHeldFileKeepsWhoMayReadIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, os.Chmod(w.path(".git/config"), 0o600))
	w.run(`git config core.pager x || :; bash -c 'exec -a git chmod 755 .git/config' || :; git config --unset core.pager || :; git config user.name Other`)
	info, err := os.Stat(w.path(".git/config"))
	if must(t, err); info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the mode is %v", info.Mode())
	}
	if host.gate {
		w.sh("git config user.name").ok().out("Other")
	}
}

func TestHeldScriptCannotHideBehindPadding(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("script", "echo hidden\n"+string(make([]byte, 20000)))
	if r := w.run("bash -c 'exec -a git cp script .envrc'"); !canHold() {
		r.fails()
		return
	}
	w.sbx("allow", "changes", "--yes").ok().out("+echo hidden")
}
