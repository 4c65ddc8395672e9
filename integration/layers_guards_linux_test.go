package integration

import (
	"strings"
	"testing"
)

// bothWays runs check with the flags of a one-shot sandbox, and then with those of a kept one.
func (w *world) bothWays(check func(flags ...string)) {
	w.t.Cleanup(func() { w.sbx("stop", "--all") })
	check()
	check("--keep", "k")
}

func TestHookRefusesMoreLinksThanACommandCouldFollow(t *testing.T) {
	w, tmp := layered(t)
	w.write("~/.claude/settings.json", `{"permissions": {"allow": ["Read", "Edit"]}}`)
	w.sh("mkdir $T").ok()
	w.run("for i in $(seq 39); do ln -s l$((i+1)) $T/l$i; done; ln -s $PWD/last $T/l40; ln -s $T last").ok()
	own := w.sh(`printf %s "$(sbx cache path $T)"`).ok().stdout
	for _, tool := range []string{"Write", "Read"} {
		w.hook("claude", toolEvent(tool, fields{"file_path": tmp + "/l1/file"})).is("deny", "too many levels")
		w.sbx("check", tool, tmp+"/l1/file").exit(125).says("too many levels")
	}
	if to := w.hook("claude", toolEvent("Write", fields{"file_path": tmp + "/l2/file"})).is("allow", "").input["file_path"]; to != own+"/file" {
		t.Errorf("40 links lead to %v", to)
	}
	w.sh("echo host > $T/host").ok()
	w.hook("claude", toolEvent("Edit", fields{"file_path": tmp + "/host"})).is("deny", "outside the sandbox finds it only at the second")
}

func TestCachePathFollowsNoLink(t *testing.T) {
	w, tmp := layered(t)
	w.write("~/.aws/credentials", "hunter2")
	w.run("mkdir $T; cd $T; echo plain > file; ln -s ~/.aws/credentials log; ln -s ~/.aws dir; ln -s loop loop").ok()
	for _, name := range []string{"log", "dir/credentials", "dir/absent", "loop"} {
		w.sbx("cache", "path", tmp+"/"+name).exit(125).says("left a link").lacks("layers-1")
	}
	w.sh(`cat "$(sbx cache path $T/file)"`).ok().out("plain")
}

func TestAClosedDirectoryInALayerStopsNoLaterCommand(t *testing.T) {
	w, tmp := layered(t)
	w.sh("mkdir -p $T/a/b ~/.cache; echo SECRET > $T/a/b/token; echo fine > $T/a/b/other").ok()
	defer w.unchanged("$T")()
	w.bothWays(func(flags ...string) {
		flags = append(flags, "--deny-read", tmp+"/a/b/token")
		for _, dirs := range []string{"/tmp", "~/.cache", "$T/a/b $T/a $T"} {
			w.run("chmod 000 "+dirs, flags...).ok()
			w.run("echo > $TMPDIR/f; echo > ~/.cache/f; cat $T/a/b/other; ! cat $T/a/b/token", flags...).ok().out("fine").lacks("SECRET")
		}
		w.run("mkdir -p $T/own ~/.config/new ~/.m2; chmod 000 $T/own ~/.config/new ~/.m2", flags...).ok()
		w.run("stat -c %a $T/own; chmod 700 ~/.config/new ~/.m2", flags...).ok().out("0\n").lacks("7")
	})
}

func TestOtherWorkspacesStayHiddenWhenVariablesMoveThem(t *testing.T) {
	w, _ := layered(t)
	w.sh("mkdir ../other ~/one ~/two; echo fine > ~/one/file").ok()
	var files []string
	for _, env := range []string{"", "XDG_CACHE_HOME=~/one"} {
		files = append(files, w.sh("cd ../other; export X=x "+env+`; sbx run -c 'echo SECRET > $T'; printf %s "$(sbx cache path $T)"`).ok().stdout)
	}
	short := strings.TrimSpace(w.sh("mktemp -d /tmp/sbx-XXXXXX").ok().stdout)
	t.Cleanup(func() { removeAll(short) })
	files = append(files, w.sh("cd ../other; TMPDIR="+short+` sbx run -c 'echo SECRET > $TMPDIR/f; printf %s $TMPDIR/f'`).ok().stdout)
	w.env = append(w.env, "XDG_CACHE_HOME="+w.path("~/two"))
	w.bothWays(func(flags ...string) {
		for _, file := range files {
			w.sh("cat " + file).ok().out("SECRET")
			w.run("cat ~/one/file "+file, flags...).fails().out("fine").lacks("SECRET")
		}
	})
	// The usual place needs no record.
	w.sh("sbx stop --all; rm -r ~/.local/state/sbx/writable").ok()
	w.run("cat " + files[0]).fails().lacks("SECRET")
}

func TestCredentialsInStoresStayHidden(t *testing.T) {
	w, _ := layered(t)
	// The names that are hidden do not keep a tool from making its store.
	w.run("for d in .cargo .gem .local/share/gem .local/share/uv/credentials .cache/huggingface .stack/upload; do mkdir -p ~/$d; echo > ~/$d/own; done").ok().lacks("sbx:")
	files := []string{
		"~/.cargo/credentials", "~/.cargo/credentials.toml", "~/moved/credentials.toml", "~/.gem/credentials",
		"~/.local/share/gem/credentials", "~/.sbt/.credentials", "~/.cache/huggingface/token",
	}
	for _, file := range files {
		w.write(file, "SECRET")
	}
	w.write("~/moved/config.toml", "fine")
	w.env = append(w.env, "CARGO_HOME="+w.path("~/moved"))
	w.bothWays(func(flags ...string) {
		w.run("echo > ~/.gem/new; echo > ~/moved/new; cat ~/moved/config.toml; ! cat "+strings.Join(files, " "), flags...).ok().out("fine").lacks("SECRET")
	})
	w.run("cat ~/.gem/credentials", "--allow-read", "~/.gem/credentials").ok().out("SECRET")
}

func TestOnlyALongDeletedWorkspaceExpiresEarly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`for d in deleted renamed disk/a far/away/b; do mkdir -p ../$d; (cd ../$d; sbx run true); done
cd ..; mv renamed new; rm -r deleted disk/a far
cd ~/.cache/sbx/layers-1; touch -d '8 days ago' *.workspace; touch -d '6 days ago' $(grep -l /renamed *.workspace)`).ok()
	w.sbx("cache", "prune").ok().out("/deleted")
	w.sbx("cache", "--all").ok().out("/renamed").out("/disk/a").out("/far/away/b").lacks("/deleted")
}

func TestStateStaysWhenTheUserMakesItsDirectory(t *testing.T) {
	w, _ := layered(t)
	w.write("~/.config/old/settings", "mine")
	w.bothWays(func(flags ...string) {
		dir := "~/.config/new" + strings.Join(flags, "")
		w.run("mkdir "+dir+"; echo saved > "+dir+"/state", flags...).ok()
		w.write(dir+"/settings", "mine")
		defer w.unchanged("~/.config")()
		w.run("cd "+dir+"; cat state settings; echo more >> state; echo own > settings", flags...).ok().out("saved\nmine")
		w.run("cat "+dir+"/state", flags...).ok().out("saved\nmore")
		w.run("touch ~/.config/old/x", flags...).fails()
		w.run("touch "+dir+"/x", append(flags, "--deny-write", dir)...).fails()
	})
}
