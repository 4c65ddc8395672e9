package integration

import (
	"os"
	"path/filepath"
	"testing"
)

func TestBareKeepsOutputInTmp(t *testing.T) {
	w := newBareWorld(t)
	tmp := "/tmp/sbx-test-" + filepath.Base(scratch) + "-" + filepath.Base(w.root)
	w.env = append(w.env, "T="+tmp)
	t.Cleanup(func() { w.sh("rm -rf $T.*") })
	w.sh("echo host | tee $T.stale $T.kept $T.secret; mkdir $T.dir; mkfifo $T.fifo; ln -s ~/outside $T.link").ok()
	w.eachSandbox(func(flags ...string) {
		flags = append(flags, "--deny-read", tmp+".secret", "--deny-write", tmp+".denied")
		// A refusal is printed after all that init has said before it.
		w.run("echo one > $T.log; echo two >> $T.log; tail $T.log; ! touch ~/outside", flags...).ok().out("one\ntwo\n").says(tmp + ".log is kept at ")
		w.run(`cd /tmp; echo three | tee -a ${T##*/}.log; grep -c . ./${T##*/}.log $T.log`, flags...).ok().out("log:3\n" + tmp + ".log:3").lacks("sbx:")
		own := w.sh(`printf %s "$(sbx cache path $T.log)"`).ok().stdout
		w.run("cp "+own+" copy; cat copy; rm $T.log; ! cat $T.log", flags...).ok().out("one\ntwo\nthree\n")
		w.run("false > $T.stale || wc -c < $T.stale; cat $T.kept", flags...).ok().out("0\nhost\n")
		// mv would remove its source, and then not find the file again.
		for _, code := range []string{
			"echo x >> $T.kept", "echo x > $T.secret", "echo x > $T.denied", "echo x > $T.dir/new", "echo x > $T.fifo", "echo x > $T.link", "mkdir $T.new", "mv copy $T.new",
		} {
			w.run(code, flags...).fails()
		}
	})
	w.sh("cat $T.stale $T.kept $T.secret; test ! -e $T.log -a ! -e ~/outside -a -e copy").ok().out("host\nhost\nhost\n")
	w.sh("mkdir ~/other; cd ~/other; sbx run -- cat $T.stale").ok().out("host")

	// Every answer agrees with the run, and an agent's own tools read what the commands do.
	w.sh("sbx why write $T.new; sbx why write $T.stale; ! sbx why write $T.dir/new && ! sbx why write $T.fifo").ok()
	w.write("~/.claude/settings.json", `{"permissions": {"allow": ["Read", "Edit"]}}`)
	call := func(tool, path string) hookReply { return w.hook("claude", toolEvent(tool, fields{"file_path": path})) }
	w.run("echo fresh > $T.stale").ok()
	to, _ := call("Read", tmp+".stale").is("allow", "").input["file_path"].(string)
	if text, err := os.ReadFile(to); string(text) != "fresh\n" {
		t.Errorf("Read is sent to %s, which has %q: %v", to, text, err)
	}
	call("Read", tmp+".kept").is("", "")
	call("Write", tmp+".new").is("deny", "not in allowWrite")
}
