package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// plainFiles hold no secret yet. Each has a setting, and what a user might add to it.
var plainFiles = []struct{ path, setting, token string }{
	{"~/.bashrc", "export EDITOR=plain\n", "export GITHUB_TOKEN=ghp_" + mark + "1\n"},
	{"~/.bashrc.d/work.sh", "export PAGER=plain\n", "export GITHUB_TOKEN=ghp_" + mark + "2\n"},
	{"~/.m2/settings.xml", "<!-- plain -->\n", "<settings><servers><server><id>corp</id><password>" + mark + "3</password></server></servers></settings>\n"},
	{"~/.gradle/gradle.properties", "org.gradle.console=plain\n", "corpPassword=" + mark + "4\n"},
	{"~/.config/git/config", "[user]\n\tname = plain\n", "[url \"https://me:" + mark + "5@other.test/\"]\n\tinsteadOf = corp:\n"},
}

// readsAgain reads the files once its input has ended. Init has caught up by then, since it lists ~/later.
const readsAgain = "echo ready; cat >/dev/null; until test -e ~/later; do sleep 0.01; done; cat "

func TestATokenAddedDuringARunStaysOutOfSight(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(w *world, path, content string){
		"in place": func(w *world, path, content string) { w.write(path, content) },
		"by rename": func(w *world, path, content string) {
			must(w.t, os.Rename(w.write(path+".lock", content), w.path(path)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, w *world, flags ...string) {
				all := ""
				for _, f := range plainFiles {
					w.write(f.path, f.setting)
					all += f.path + " "
				}
				w.write("~/notes", "first\n")
				before := w.run("cat "+all, flags...).ok()
				before.want(strings.Count(before.stdout, "plain") == len(plainFiles), "every setting")
				j := w.start(readsAgain+all+"~/.zshrc ~/notes", flags...)
				for _, f := range plainFiles {
					save(w, f.path, f.setting+f.token)
				}
				save(w, "~/.zshrc", plainFiles[0].token)
				w.write("~/notes", "second\n")
				w.write("~/later", "")
				during := j.finish().out("second").lacks(mark)
				if host.capable || host.bare || name == "in place" { // with no capabilities, a file that is replaced is closed
					during.out(before.stdout)
				}
				after := w.run("cat "+all+"~/.zshrc", flags...).ok().lacks(mark)
				after.want(strings.Count(after.stdout, "plain") == len(plainFiles), "every setting")
			})
		})
	}
}

func TestALinkedFileWithNoSecretLeavesItsNeighboursAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/src/dotfiles/bashrc", plainFiles[0].setting)
	w.write("~/src/other/file", "")
	w.sh("ln -s src/dotfiles/bashrc ~/.bashrc").ok()
	const walk = "cd ~/src; find . -xdev | sort"
	w.run(walk).quiet().out(w.sh(walk).ok().stdout)
	j := w.start(readsAgain + "~/.bashrc")
	w.write("~/src/dotfiles/bashrc", plainFiles[0].setting+plainFiles[0].token)
	w.write("~/later", "")
	j.finish().out("plain").lacks(mark)
}

func TestAFileWithNoSecretIsStillTheUsers(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		must(t, os.Chmod(w.write("~/.config/glab-cli/config.yml", "editor: plain\n"), 0o600))
		w.write("~/.bashrc", "")
		w.write("~/.gradle/gradle.properties", "a=plain\n")
		w.run("stat -c %a ~/.config/glab-cli/config.yml; cat ~/.bashrc", flags...).ok().out("600\n")
		w.sbx("why", "read", "~/.gradle/gradle.properties").ok()
		w.sbx("check", "Read", "~/.gradle/gradle.properties").lacks("credential")

		const write = "echo b=1 >>~/.gradle/gradle.properties"
		w.sbx("why", "write", "~/.gradle/gradle.properties").exit(1).out("--allow-write")
		w.run(write, flags...).fails()
		w.run(write, append(flags, "--allow-write", "~/.gradle/gradle.properties")...).ok()
		w.run("cat ~/.gradle/gradle.properties", flags...).ok().out("a=plain\nb=1\n")
		w.run("cat ~/.gradle/gradle.properties", append(flags, "--deny-read", "~/**/*.properties")...).fails().lacks("plain")
	})
}

func TestAKeptSandboxShowsEachCommandThePresentSettings(t *testing.T) {
	w := keptWorld(t)
	paths := []string{"~/.profile", "~/.gradle/gradle.properties", "~/.config/git/config"}
	for _, path := range paths {
		w.write(path, "# 0\n")
	}
	server := w.background(w.sleeper())
	// Elsewhere the command runs in another compartment.
	look := "cat "
	if changesInPlace() {
		look = "kill -0 " + server + "; cat "
	}
	for i, path := range append(paths, "~/.zshrc", "~/.gitconfig.work") {
		edited, replaced := fmt.Sprintf("# edited %d\n", i), fmt.Sprintf("# replaced %d\n", i)
		w.write(path, edited)
		w.kept(look + path).ok().out(edited)
		must(t, os.Rename(w.write("~/draft", replaced), w.path(path)))
		w.kept(look + path).ok().out(replaced)
	}
	// An editor moves the file away and writes it anew, with no change that a policy would show.
	w.sh("cd; mv .profile saved; sleep 0.1; cat saved >.profile").ok()
	w.kept(look + "~/.profile").ok().out("replaced")
	if changesInPlace() { // a layer remembers a name for as long as another compartment has it
		must(t, os.Remove(w.path("~/.gradle/gradle.properties")))
		w.kept(look + "~/.gradle/gradle.properties").fails().says("No such file")
	}
	must(t, os.Remove(w.path("~/.profile")))
	w.kept(look + "~/.profile").fails().says("No such file")
	w.write("~/.profile", "# again\n")
	w.kept(look + "~/.profile").ok().out("again")
}
