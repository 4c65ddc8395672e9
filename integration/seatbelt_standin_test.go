//go:build standin

package integration

import (
	"strings"
	"testing"
)

// The names that start with "cue-" tell the stand-in how to behave.

func TestSeatbeltFailureToStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const lenient = `{"sandbox": {"failIfUnavailable": false}}`
	w.run("touch ran", "--deny-read", "cue-nested").exit(125).says("already a Seatbelt sandbox")
	w.run("touch ran", "--deny-read", "cue-unbound", "--settings", lenient).exit(125).says("unbound variable")
	if w.exists("ran") {
		t.Error("the command ran")
	}
	w.run("true", "--deny-read", "cue-nested", "--settings", lenient).ok().says("NO sandbox")
	w.run("echo sandbox-exec: sandbox_apply >&2; exit 65").exit(65).lacks("sbx:")
}

func TestSeatbeltReportsDenials(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("until test -s log; do sleep 0.01; done", "--deny-read", "cue-logged", "--report", "log").ok().
		says("blocked read " + w.path("cue-logged") + ` (--deny-read "cue-logged")`)
}

// Not parallel: the log has only a moment after the command ends.
func TestSeatbeltTraceWaitsForTheLog(t *testing.T) {
	w := newWorld(t)
	w.sbx("learn", "--deny-read", "cue-logged", "true").ok().says("blocked read " + w.path("cue-logged"))
}

// Not parallel, for the same reason.
func TestSeatbeltNamesTheSettingForCertificates(t *testing.T) {
	w := newWorld(t)
	w.run("exit 1", "--trace", "--deny-read", "cue-tls").exit(1).says("set enableWeakerNetworkIsolation")
	w.run("true", "--trace", "--deny-read", "cue-tls").ok().lacks("sbx:")
	w.run("exit 1", "--trace", "--deny-read", "cue-tls", "--settings", `{"sandbox": {"enableWeakerNetworkIsolation": true}}`).exit(1).lacks("sbx:")
}

func TestSeatbeltExplainsItsLimitOnSize(t *testing.T) {
	t.Parallel()
	newWorld(t).run("true", "--deny-read", "cue-large").exit(125).says("exceeds maximum").says("too many paths")
}

func TestSeatbeltMovesTheDirectoriesOfConfstr(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	suffix := w.run(`printf %s "$DIRHELPER_USER_DIR_SUFFIX"`).ok().out("sbx-workspace-").stdout
	w.sbx("profile", "--platform", "macos").ok().out("/" + suffix)
}

func TestSeatbeltSignsThroughTheFilter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startSSHAgent("other_ed25519", "id_ed25519")
	w.signWithSSH("~/.ssh/id_ed25519.pub")
	w.run(signedCommit + "; ssh-add -l; " + whoSigned).ok().out("G id_ed25519").lacks("other")
}

func TestSeatbeltRunsANestedCommandInItsSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	t.Cleanup(func() { w.sbx("stop", "--all") })
	for _, flags := range [][]string{nil, {"--keep", "k"}} {
		w.run(`test "$(sbx run -c 'echo $HTTP_PROXY')" = "$HTTP_PROXY"; sbx run -c 'exit 7'`, flags...).exit(7).lacks("sbx:")
		w.run("sbx run --deny-read notes -- touch ran", flags...).exit(125).says("cannot take on")
	}
	// Variables alone do not count, though a sandbox's proxy answers at that address.
	outer := strings.TrimSpace(w.run("echo $HTTP_PROXY", "--keep", "k").ok().stdout)
	w.sh("SBX=1 HTTP_PROXY=" + outer + " sbx run -c 'echo $HTTP_PROXY'").ok().out("127.0.0.1").lacks(outer)
}
