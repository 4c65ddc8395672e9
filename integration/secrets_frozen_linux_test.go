package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	const walk = "cd ~/src; find . -xdev ! -path './dotfiles/*' | sort; find dotfiles"
	w.run(walk).quiet().out(w.sh(walk).ok().stdout)
	j := w.start(keepsReading("~/.bashrc ~/src/dotfiles/bashrc"))
	w.write("~/src/dotfiles/bashrc", plainFiles[0].setting+plainFiles[0].token)
	must(t, os.Rename(w.write("~/src/draft", plainFiles[0].setting+plainFiles[0].token), w.path("~/src/dotfiles/bashrc")))
	w.write("~/later", "")
	if during := j.finish().lacks(mark); host.capable || host.bare { // with no capabilities, a file that is replaced is closed
		during.out("plain")
	}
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

func TestATokenInAFileThatIsNewStaysOutOfSight(t *testing.T) {
	t.Parallel()
	files := append(slices.Clone(plainFiles), plainFiles[0], plainFiles[0])
	files[len(files)-1].path, files[len(files)-2].path = "~/.bash_secrets", "~/.config/fish/conf.d/work.fish"
	for name, prepare := range map[string]func(w *world, path, setting string){
		"with its directory": func(*world, string, string) {},
		"in a directory":     func(w *world, path, _ string) { w.write(filepath.Dir(path)+"/other", "") },
		"in place of a link": func(w *world, path, setting string) {
			w.write(filepath.Dir(path)+"/other", "")
			must(w.t, os.Symlink(w.write("~/src/dotfiles/"+filepath.Base(path), setting), w.path(path)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, w *world, flags ...string) {
				all := ""
				for _, f := range files {
					prepare(w, f.path, f.setting)
					all += f.path + " "
				}
				j := w.start(keepsReading(all), flags...)
				for _, f := range files {
					_ = os.Remove(w.path(f.path))
					w.write(f.path, f.setting+f.token)
				}
				w.run("true").ok() // at which the layers show what is new
				w.write("~/later", "")
				j.finish().lacks(mark)
				after := w.run("cat "+all, flags...).ok().lacks(mark)
				after.want(strings.Count(after.stdout, "plain") == len(files), "every setting")
			})
		})
	}
}

// keepsReading reads the files while they change, and once more when init has caught up.
func keepsReading(paths string) string {
	return "echo ready; until test -e ~/later; do cat " + paths + " 2>/dev/null | grep " + mark + "; sleep 0.01; done; cat >/dev/null; cat " + paths
}

// Another sandbox of the workspace shares the layers, and keeps these names out of sight for as long as it runs.
func TestANewFileInALayerShowsBesideAnOlderSandbox(t *testing.T) {
	w := keptWorld(t)
	for _, dir := range []string{"~/.m2", "~/.gradle", "~/.cargo"} {
		w.write(dir+"/other", "")
	}
	w.background(w.sleeper())
	w.write("~/.gradle/gradle.properties", "a=plain\n")
	w.kept("cat ~/.gradle/gradle.properties").ok().out("a=plain")
	w.run("cat ~/.gradle/gradle.properties").ok().out("a=plain")
	w.write("~/.cargo/credentials.toml", "[registry]\ntoken = \""+mark+"\"\n")
	must(t, os.Symlink(w.write("~/src/dotfiles/maven.xml", "<!-- plain -->\n"), w.path("~/.m2/settings.xml")))
	const look = "cat ~/.cargo/credentials.toml ~/.m2/settings.xml"
	w.run(look).ok().out("[registry]").out("plain").lacks(mark)
	w.kept(look).ok().out("[registry]").out("plain").lacks(mark)
}

func TestATokenInAFileThatComesBackStaysOutOfSight(t *testing.T) {
	w := keptWorld(t)
	f := plainFiles[3]
	w.write(f.path, f.setting)
	w.kept("cat " + f.path).ok().out("plain")
	must(t, os.Remove(w.path(f.path)))
	j := w.start(keepsReading(f.path), keep...)
	w.write(f.path, f.setting+f.token)
	w.run("true").ok()
	w.write("~/later", "")
	j.finish().lacks(mark)
}

func TestANewFileThatTheUserHasOpenedIsShown(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"filesystem": {"allowRead": ["~/.extra"], "allowWrite": ["~/.exports"]}}}`)
	w.kept("true").ok()
	w.write("~/.extra", plainFiles[0].token)
	w.kept("cat ~/.extra").ok().out(mark)
	w.write("~/.exports", plainFiles[0].setting)
	w.kept("echo more >>~/.exports; cat ~/.exports").ok().out("plain\nmore")
}

func TestADotfilesCheckoutWorksAsOutside(t *testing.T) {
	w := keptWorld(t)
	w.write("~/src/dotfiles/git/gitconfig", "[user]\n\tname = plain\n")
	w.write("~/.nuget/packages/a", "")
	w.write("~/.cache/other", "")
	w.sh("git init -q ~/src/dotfiles; mkdir -p ~/.config/git; ln -s ~/src/dotfiles/git/gitconfig ~/.gitconfig.local").ok()
	w.kept("true").ok()
	for _, path := range []string{"~/src/dotfiles/git/gitconfig.work", "~/.config/git/config.work", "~/src/lib/file"} {
		w.write(path, "# plain\n")
		w.kept("cat " + path).ok().out("plain")
	}
	const look = "git -C ~/src/dotfiles/git rev-parse --show-toplevel; find ~/.nuget ~/.cache -name sbx -prune -o ! -type d -size -9 -print"
	w.kept(look).quiet().out(w.sh(look).ok().stdout)
}

func TestATokenBehindANewLinkStaysOutOfSight(t *testing.T) {
	w := keptWorld(t)
	f := plainFiles[1]
	w.write("~/.bashrc.d/other", "")
	w.kept("true").ok()
	target := w.write("~/src/dotfiles/work", f.setting)
	must(t, errors.Join(os.Chmod(target, 0o400), os.Symlink(target, w.path(f.path))))
	j := w.start("grep -q plain "+f.path+" && "+keepsReading(f.path), keep...)
	must(t, os.Rename(w.write("~/src/draft", f.setting+f.token), target))
	w.write("~/later", "")
	j.finish().lacks(mark)
}

// A layer remembers a file for as long as any sandbox has a mount on it.
func TestATokenInADeletedFileStaysOutOfSight(t *testing.T) {
	t.Parallel()
	f := plainFiles[3]
	for name, first := range map[string]string{"masked": f.setting + f.token, "copied": f.setting} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, w *world, flags ...string) {
				w.write(f.path, first)
				w.run("cat "+f.path, flags...).ok().out("plain").lacks(mark)
				older := w.start(keepsReading(f.path))
				w.write(f.path, f.setting+f.token)
				must(t, os.Remove(w.path(f.path)))
				w.run("cat "+f.path+" || :", flags...).ok().lacks(mark)
				w.run("cat " + f.path).fails().lacks(mark)
				w.write(f.path, f.setting+f.token)
				w.run("cat "+f.path, flags...).ok().out("plain").lacks(mark)
				w.write("~/later", "")
				older.finish().lacks(mark)
			})
		})
	}
}
