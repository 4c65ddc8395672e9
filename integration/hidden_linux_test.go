package integration

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func init() {
	// "poll PATTERN..." reads what the patterns match until its input ends, and then prints each
	// content or error that it met. It says "ready" after the first round.
	helpers["poll"] = func(patterns []string) error {
		ended := make(chan struct{})
		go func() { _, _ = io.Copy(io.Discard, os.Stdin); close(ended) }()
		seen := map[string]bool{}
		for round, last := 0, false; !last; round++ {
			select {
			case <-ended:
				last = true
			default:
			}
			for _, pattern := range patterns {
				paths := []string{pattern}
				if strings.Contains(pattern, "*") {
					paths, _ = filepath.Glob(pattern)
				}
				for _, path := range paths {
					data, err := os.ReadFile(path)
					seen[fmt.Sprintf("%s: %s %v", filepath.Base(path), data, errors.Unwrap(err))] = true
				}
			}
			if round == 0 {
				fmt.Println("ready")
			}
		}
		for line := range seen {
			fmt.Println(line)
		}
		return nil
	}
}

// repeat has shell code run again and again outside, in the home directory.
func (w *world) repeat(times int, code string) {
	w.t.Helper()
	w.sh(fmt.Sprintf("cd; for i in $(seq %d); do %s; done", times, code)).ok()
}

// replace saves a file as careful programs do, by way of another name in its directory.
func (w *world) replace(name, draft, content string) {
	w.t.Helper()
	draft = filepath.Join(filepath.Dir(w.path(name)), draft)
	must(w.t, errors.Join(os.WriteFile(draft, []byte(content), 0o644), os.Rename(draft, w.path(name))))
}

func TestOutsideChangesNeverShowAHiddenPath(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, change, poll, flags string }{
		"replaced":         {"echo secret > .netrc", "echo secret > elsewhere/x; mv elsewhere/x .netrc", "~/.netrc", ""},
		"comes and goes":   {":", "rm -f .netrc; echo secret > .netrc", "~/.netrc", ""},
		"directory":        {":", "rm -rf .aws; mkdir .aws; echo secret > .aws/credentials", "~/.aws/credentials", ""},
		"with its parents": {":", "rm -rf .config; mkdir -p .config/gh; echo secret > .config/gh/hosts.yml", "~/.config/gh/hosts.yml", ""},
		"parent moved in": {"mkdir .codex; echo secret > .codex/auth.json",
			"mkdir elsewhere/d; echo secret > elsewhere/d/auth.json; rm -r .codex; mv elsewhere/d .codex", "~/.codex/auth.json", ""},
		"token refresh": {"mkdir .claude; echo secret > .claude/.credentials.json",
			"echo secret > .claude/.credentials.json.$i; mv .claude/.credentials.json.$i .claude/.credentials.json", "$HOME/.claude/.\\*", ""},
		"by mkstemp":      {"echo secret > .netrc", "f=$(mktemp .XXXXXXXX); echo secret > $f; mv $f .netrc", "$HOME/.\\*", ""},
		"by a tmp":        {"echo secret > .netrc", "echo secret > tmp; mv tmp .netrc", "~/tmp ~/.netrc", ""},
		"with a backup":   {"echo secret > .netrc", "mv .netrc .netrc~; echo secret > .netrc", "$HOME/.\\*", ""},
		"a link at first": {"echo secret > elsewhere/netrc; ln -s elsewhere/netrc .netrc", "echo secret > tmp; mv tmp .netrc", "~/.netrc", ""},
		"a glob's match":  {"mkdir keys", "rm -f keys/a.pem; echo secret > keys/a.pem", "~/keys/a.pem", "--deny-read '~/keys/*.pem'"},
		"beyond home":     {"mkdir ../etc; echo secret > ../etc/key", "echo secret > ../etc/tmp; mv ../etc/tmp ../etc/key", "../etc/key", "--deny-read ../etc/key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.write("~/elsewhere/plain", "public")
			w.sh("cd; " + c.before).ok()
			poll := "$HELPER helper poll ~/elsewhere/plain " + c.poll
			j := w.startCommand(w.command("sh", "-c", "exec sbx run "+c.flags+" -- "+poll))
			w.repeat(25, c.change)
			j.finish().ok().out("plain: public").lacks("secret")
			w.sh(poll + " </dev/null").out("secret")
		})
	}
}

// Under its own name, the file in which the next token is being written is one like any other.
func TestOutsideRefreshAsTheRunStarts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.netrc", "secret")
	defer w.meanwhile(func() { w.replace("~/.netrc", ".netrc.new", "secret") })()
	for range 10 {
		w.run("cat ~/.netrc* || :").ok().lacks("secret")
	}
}

func TestOrdinaryFilesBesideHiddenOnes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.netrc", "secret")
	w.write("~/.netrc.example", "public")
	w.write("~/.config/gh/hosts.yml", "secret")
	w.write("~/.config/gh/config.yml", "public")
	w.sh("cd; mkdir dir; echo public > dir/file; ln -s dir/file link; mkfifo fifo; cp /bin/true program; chmod 750 .").ok()
	const look = `cd; ls -AF . .config/gh; stat -c '%n %a %F %s %i' dir/file program; stat -c %a .; readlink link; realpath dir link
		find . -maxdepth 1 -type p; ./program; cat link .netrc.example .config/gh/config.yml`
	w.run("true").ok() // which makes sbx's own directories
	w.run(look).ok().out(w.sh(look).ok().stdout)
	w.run("touch ~/new || rm ~/link || chmod 777 ~ || echo >> ~/program || ls /dev/.sbx/mirrors/").fails().says("Read-only file system")
	w.run("cat /dev/stdin < ~/dir/file").ok().out("public")
	w.sh("sbx run -- cat /dev/stdin <<E\npublic\nE").ok().out("public")

	// The store holds the host's directories, so it must stay covered even for one who can enter anything.
	if host.capable && os.Getuid() != 0 { // root cannot map itself without its privileges
		w.run("unshare -Ur find /dev/.sbx", sandboxSetting(`"allowNestedUserNamespaces": true`)...).ok().out("mirrors").lacks("mirrors/")
	}
}

func TestOutsideChangesToOrdinaryFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.netrc", "secret")
	w.sh("cd; mkdir dir swapped; touch gone .tigrc edited; ln -s gone link").ok()
	const change = `cd; echo 1 > edited; echo 2 > dir/file; git config -f .tigrc a.b 3; echo 4 > new; mkdir -p .config/gh newdir
		echo 5 > .config/gh/config.yml; echo 6 > newdir/file; rm gone; ln -sfn new link; rmdir swapped; echo 7 > swapped; (umask 077; echo 8 > private)`
	look := "cd; cat edited dir/file"
	if host.capable || host.bare { // Landlock's grants cannot follow a name
		look += "; git config -f .tigrc a.b; cat new .config/gh/config.yml newdir/file link swapped private"
	}
	look += "; ls -A"
	j := w.start(`echo ready; read x; until test "$(` + look + `)" = "$(cat want)"; do sleep 0.02; done 2>/dev/null; echo same`)
	w.sh(change).ok()
	w.write("want", w.sh(look).ok().stdout)
	j.finish().ok().out("same")
	w.sbx("why", "read", w.path("~/private")).ok()
	w.run("cat ~/private ~/new ~/.tigrc").ok()
}

// Neither a failed read nor a further mount may come of a file's being saved.
func TestSavingAnOrdinaryFileLeavesNoGap(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.tigrc", "old")
	if !host.capable {
		j := w.start("echo ready; read x; cat ~/.tigrc")
		w.replace("~/.tigrc", ".tigrc.lock", "new")
		if r := j.finish(); host.bare {
			r.ok().out("new")
		} else {
			r.fails().says("Permission denied") // never the old content
		}
		return
	}
	j := w.start(`$HELPER helper poll ~/.tigrc; until grep -q last ~/.tigrc; do sleep 0.01; done
		until test $(grep -c " $HOME/.tigrc " /proc/self/mountinfo) = 1; do sleep 0.01; done`)
	w.repeat(100, "echo new > .tigrc.lock; mv .tigrc.lock .tigrc")
	w.replace("~/.tigrc", ".tigrc.lock", "last")
	r := j.finish().ok().out("old").lacks("no such file")
	var major, minor int
	_, err := fmt.Sscanf(w.sh("uname -r").stdout, "%d.%d", &major, &minor)
	must(t, err)
	if major*100+minor >= 605 { // which can mount beneath a mount
		r.lacks("denied")
	}
}

func TestMirrorsNeedNoInotify(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.netrc", "hunter2")
	needNetwork(t) // as a sign that namespaces can be nested here
	// The limit is that of a user namespace of the test's own.
	j := w.startCommand(w.command("unshare", "-Ur", "sh", "-ec", `echo 0 > /proc/sys/user/max_inotify_instances
		exec sbx run -c 'echo ready; until test -e ~/new; do sleep 0.01; done; cat ~/.netrc'`))
	w.replace("~/.netrc", "tmp", "hunter2")
	w.write("~/new", "")
	j.finish().fails().lacks("hunter2").says("Permission denied")
}

func BenchmarkLargeHome(b *testing.B) {
	homes := map[string]*world{"empty": newWorld(b), "100-entries": newWorld(b), "500-entries": newWorld(b)}
	for i := range 500 {
		homes["100-entries"].write(fmt.Sprintf("~/%d", i%100), "")
		homes["500-entries"].write(fmt.Sprintf("~/%d", i), "")
	}
	compare(b, 100, []subject{{"empty", sbxRun()}, {"100-entries", sbxRun()}, {"500-entries", sbxRun()}}, func(s subject) float64 {
		return homes[s.name].seconds(homes[s.name].under(s, "true"))
	})
}

func TestGitFindsARepositoryInHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("cd; git init -q; mkdir notes").ok()
	const top = "git rev-parse --show-toplevel"
	w.sh("cd ~/notes; sbx run -- " + top).ok().out(w.sh("cd ~/notes; " + top).ok().stdout)
}

// Taking the workspace out of home's mirror would take the masks off beneath the command.
func TestOutsideMovesTheWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/work/.env", "secret")
	w.project = w.path("~/work")
	wait := "until test -e ~/after; do sleep 0.01; done"
	j := w.start("echo ready; "+wait+"; cat .env", "--deny-read", ".env")
	w.sh("cd; mv work moved; touch after").ok()
	j.finish().fails().lacks("secret").says("Permission denied")
}
