package integration

import (
	"strings"
	"testing"
)

func TestWideGlobIsListedOnce(t *testing.T) {
	t.Parallel()
	need(t, "strace")
	w := claudeWorld(t, denying("Read(~/**/*.p12)")).stopKeptAtEnd()
	w.sh("mkdir -p $(seq -f ~/tree/%g 400); echo s3cret >~/tree/7/a.p12; echo public >~/tree/7/a.txt; sleep 0.1").ok()
	// lists counts the directories of the tree that sbx opens.
	lists := func(args ...string) int {
		w.exec(w.command("strace", append([]string{"-f", "-o", "../trace", "-e", "trace=openat", sbxPath}, args...)...))
		return strings.Count(w.read("../trace"), "/home/tree/")
	}
	if n := lists("check", "Read", "a"); n != 0 {
		t.Errorf("check listed %d directories", n)
	}
	if first, second := lists("why", "read", "a"), lists("why", "read", "a"); first < 400 || second != 0 {
		t.Errorf("the first search listed %d directories, and the second %d", first, second)
	}
	w.sbx("check", "Read", "~/tree/7/a.p12").exit(1)
	w.sbx("check", "Grep", "~/tree").exit(1).out("would reach")
	for dir, run := range map[string]func(string, ...string) result{"8": w.run, "9": w.kept} {
		run("cat ~/tree/7/a.txt ~/tree/7/a.p12").fails().out("public").lacks("s3cret")
		w.write("~/tree/"+dir+"/new.p12", "s3cret")
		run("cat ~/tree/" + dir + "/new.p12").fails().lacks("s3cret")
		w.sh("mkdir -p ~/tree/1" + dir + "/a/b; echo s3cret >~/tree/1" + dir + "/a/b/new.p12").ok()
		run("cat ~/tree/1" + dir + "/a/b/new.p12").fails().lacks("s3cret")
	}
}
