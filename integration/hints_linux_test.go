package integration

import (
	"strings"
	"testing"
)

// hinted returns the flag and the value that sbx's last hint gives.
func (r result) hinted() []string {
	r.t.Helper()
	const lead = "hint: allow it with "
	line, _, _ := strings.Cut(r.says(lead).stderr[strings.LastIndex(r.stderr, lead)+len(lead):], "\n")
	return strings.Fields(line)[:2]
}

func TestOneRoundIsEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.sh("mkdir -p ~/.tool/tmp ~/.config/tool/a/b ~/.kit/bin ~/.kit/store/v1 ~/data/out ~/Documents").ok()
	for work, entry := range map[string]string{
		`f=$(mktemp ~/.tool/tmp/x.XXXXXX); mv $f ~/.tool/db`:                 "~/.tool",
		`mktemp -d ~/.config/tool/a/b/XXXXXX; touch ~/.config/tool/settings`: "~/.config/tool",
		`mktemp ~/.kit/store/v1/XXXXXX; mkdir -p ~/.kit/store/v2`:            "~/.kit/store",
		`mktemp ~/data/out/XXXXXX; touch ~/data/out/result`:                  "~/data/out",
	} {
		hint := w.run(work).fails().hinted()
		learnt := w.sbx("learn", "--", "sh", "-ec", work).fails().out(`"` + entry + `"`)
		if hint[1] != w.path(entry) {
			t.Errorf("%s: the hint is %q, want %s", work, hint, entry)
		}
		w.run(work, hint...).ok().lacks("sbx:")
		w.run(work, "--settings", learnt.stdout).ok().lacks("sbx:")
		w.sh(work).ok()
	}
	// Neither a directory that many share, nor one that holds a secret or programs, is suggested whole.
	for _, name := range []string{"~/probe", "~/Documents/probe", "~/.docker/probe", "~/.kit/probe", "~/.kit/bin/probe"} {
		w.write("~/.docker/config.json", "secret")
		w.sbx("why", "write", w.path(name)).exit(1).out("--allow-write " + w.path(name) + "\n")
	}
	r := w.run("for i in 1 2 3; do mktemp ~/data/out/XXXXXX || :; done").ok()
	r.want(strings.Count(r.stderr, "sbx: blocked") == 1, "one line for the directory")
}

func TestUserNamespacesAreExplained(t *testing.T) {
	t.Parallel()
	need(t, "unshare")
	w := newWorld(t)
	w.run("unshare -U true", "--preset", "browser").ok().lacks("sbx:")
	if !w.hasGate() {
		return
	}
	w.run("unshare -U true").fails().says("Operation not permitted").says("blocked unshare user namespace").says("--preset browser")
	w.run("unshare -U true || :", "--report", "log").ok()
	if log := w.read("log"); !strings.Contains(log, `"op":"unshare"`) {
		t.Errorf("the report holds:\n%s", log)
	}
}
