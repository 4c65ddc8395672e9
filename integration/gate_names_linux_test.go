package integration

import (
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func init() {
	// "chmod FILE MODE" tries every way to give FILE that mode, and prints each error.
	helpers["chmod"] = func(args []string) error {
		name := args[0]
		bits, err := strconv.ParseUint(args[1], 8, 32)
		if err != nil {
			return err
		}
		mode := uint32(bits)
		fd, err := unix.Open(name, unix.O_RDONLY, 0)
		acl := binary.LittleEndian.AppendUint32(nil, 2)
		for i, tag := range []uint16{1, 4, 0x20} { // the owner, the group and the others
			acl = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(acl, tag), uint16(mode>>(6-3*i)&7))
			acl = binary.LittleEndian.AppendUint32(acl, ^uint32(0))
		}
		for way, err := range map[string]error{
			"chmod":     unix.Chmod(name, mode),
			"fchmod":    unix.Fchmod(fd, mode),
			"proc":      unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), mode),
			"fchmodat2": unix.Fchmodat(fd, "", mode, unix.AT_EMPTY_PATH),
			"setxattr":  unix.Setxattr(name, "system.posix_acl_access", acl, 0),
			"fsetxattr": unix.Fsetxattr(fd, "system.posix_acl_access", acl, 0),
		} {
			fmt.Printf("%s: %v\n", way, err)
		}
		return err
	}
	// "setid MODE" tries every way to make a new file with that mode.
	helpers["setid"] = func(args []string) error {
		mode, err := strconv.ParseUint(args[0], 8, 32)
		_, _ = unix.Open("made/open", unix.O_CREAT|unix.O_WRONLY, uint32(mode))
		_, _ = unix.Openat2(unix.AT_FDCWD, "made/openat2", &unix.OpenHow{Flags: unix.O_CREAT, Mode: mode})
		_ = unix.Mknod("made/mknod", unix.S_IFREG|uint32(mode), 0)
		unnamed, _ := unix.Open("made", unix.O_TMPFILE|unix.O_WRONLY, uint32(mode))
		_ = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", unnamed), unix.AT_FDCWD, "made/tmpfile", unix.AT_SYMLINK_FOLLOW)
		return err
	}
	// "deep NAME" writes NAME in a directory whose path is longer than the kernel will tell.
	helpers["deep"] = func(args []string) error {
		for range 20 {
			name := strings.Repeat("d", 250)
			if err := os.MkdirAll(name, 0o755); err != nil {
				return err
			} else if err := os.Chdir(name); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(path.Dir(args[0]), 0o755); err != nil {
			return err
		}
		return os.WriteFile(args[0], nil, 0o644)
	}
}

func TestGateProtectsNamesAtAnyDepth(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	w.write(".claude/notes", "")
	const names = `.claude/skills/x/SKILL.md .claude/settings.json .mcp.json .sbx.json .vscode/tasks.json .envrc .devcontainer/devcontainer.json
		.github/hooks/x.json .github/copilot/settings.json .agents/plugins/x .qwen/settings.json .pi/extensions/x.ts .amp/plugins/x.ts
		.clinerules/hooks/x .windsurf/hooks.json .kiro/agents/x.json .devin/config.json crush.json`
	try := func(names string, dirs ...string) string {
		return fmt.Sprintf(`for d in %s; do for f in %s; do (mkdir -p "$(dirname $d/$f)" && echo x > $d/$f) 2>/dev/null && echo made || echo refused; done; done`,
			strings.Join(dirs, " "), strings.Join(strings.Fields(names), " "))
	}
	w.run(try(names, ".", "pkg", ".claude/worktrees/w", deep+"new"), "--quiet").ok().lacks("made")
	w.run(try(names, "node_modules/dep", deep+"vendor/lib", "$TMPDIR")).ok().lacks("refused").lacks("sbx:")
	w.run(try(".github/workflows/ci.yml .claude/CLAUDE.md vscode/x .envrc.example", ".", "pkg", ".claude/worktrees/w")).ok().lacks("refused")
	w.run(try(names, "clone"), "--unprotect", "clone").ok().lacks("refused")

	// Nor by a move, a link or a path too long to be read back.
	w.write(deep+"mine/.claude/settings.json", "mine")
	w.write(deep+"plain/vscode/settings.json", "")
	for _, code := range []string{
		"mkdir -p t/skills; mv t " + deep + ".claude", "ln -s t " + deep + ".claude", "mv node_modules/dep dep", "mv node_modules modules",
		"mv " + deep + "mine node_modules", "mv " + deep + "mine/.claude " + deep + "mine/c", "rm -r " + deep + "mine",
		"mv " + deep + "mine moved", "$HELPER helper deep .claude/settings.json",
	} {
		w.run(code).fails().says("sbx: blocked write")
	}
	w.run("mkdir -p u/docs; mv u " + deep + ".claude; mv node_modules node_modules.old; mv " + deep + "plain moved; $HELPER helper deep .claude/notes").ok().lacks("sbx:")
}

func TestGateKeepsLinksOutOfGitDirectories(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	for _, code := range []string{
		"ln -s ~/.bashrc .git/COMMIT_EDITMSG", "ln -s config l; mv l .git/FETCH_HEAD", "mkdir logs; ln -s ~/.bashrc logs/HEAD; mv logs .git",
		"mkdir -p new/g; ln -s ~/.bashrc new/g/ORIG_HEAD; mv new/g new/.git", "mkdir .git/modules; ln -s $TMPDIR .git/modules/lib",
	} {
		w.run(code).fails().says("git would write through a link")
	}
	w.run("git init -q other; ln -s ~/.bashrc other/link; git -C other config core.symlinks || git commit -q --allow-empty -m x").ok().lacks("false").lacks("sbx:")
	if w.sh("git commit -q --allow-empty -m y").ok(); w.exists("~/.bashrc") {
		t.Error("git wrote through a link")
	}
}

func TestGateRefusesEveryWayToChangeAMode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	w.write(deep+".envrc", "")
	w.sh("git init -q near; echo mine > near/.git/hooks/pre-push").ok()
	for _, name := range []string{"near/.git/hooks/pre-push", deep + "old/.git/hooks/pre-push", ".git/config", deep + ".envrc"} {
		for _, mode := range []string{"755", "666"} {
			w.run("$HELPER helper chmod " + name + " " + mode).ok().lacks("<nil>")
		}
		w.sh("stat -c %a " + name).ok().out("644")
	}
	outside := w.sh("touch a; $HELPER helper chmod a 755 | sort").ok().out("fchmod: <nil>")
	w.run("touch b; $HELPER helper chmod b 755 | sort").ok().out(outside.stdout)
}

func TestRootLeavesNoSetIDFile(t *testing.T) {
	t.Parallel()
	for _, placeholders := range []string{"false", "true"} {
		if placeholders == "true" && differs(t) {
			continue
		}
		w := newWorld(t)
		setting := sandboxSetting(`"filesystem": {"placeholders": ` + placeholders + `}`)
		const work = `mkdir made; chmod g+s made; $HELPER helper setid $1; touch made/f; $HELPER helper chmod made/f $1 >/dev/null; chmod $1 made/f || :`
		for _, mode := range []string{"4755", "2755"} {
			if mode == "2755" && (placeholders == "true" || !host.gate) {
				continue // only the gate can tell a chmod of a file from one of a directory
			}
			w.run("set "+mode+"; "+work, setting...).ok()
			found := w.sh("test -g made; find made -type f -perm /6000; rm -r made").ok()
			// Anyone else's gives only what its owner could give anyway.
			found.want((found.stdout == "") == (os.Getuid() == 0), "none of root's, and only of root's")
		}
		// A directory with nothing to protect is another matter to the gate.
		w.write("~/open/.keep", "")
		w.run("cd ~/open; mkdir made; $HELPER helper setid 4755", append(setting, "--allow-write", "~/open")...).ok()
		found := w.sh("find ~/open -type f -perm /6000").ok()
		found.want((found.stdout == "") == (os.Getuid() == 0), "none of root's, and only of root's")
		w.run("set 755; "+work, setting...).ok()
		w.sh("test -x made/open -a -x made/mknod -a -x made/tmpfile -a -x made/f").ok()
	}
}

func TestSubmodulesRunNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m x").ok()
	w.run("git config -f .gitmodules submodule.lib.path lib; git config -f .gitmodules submodule.lib.url ../lib.git").ok().lacks("sbx:")
	before := w.read(".gitmodules")
	for _, change := range []string{
		"git config -f .gitmodules submodule.lib.update '!touch ran'",
		"echo 'url = ext::sh -c id' >> .gitmodules",
		`rm .gitmodules; printf '[submodule "../../x"]\npath = x\n' > m; mv m .gitmodules`,
	} {
		if w.run(change).ok().says("moved " + w.path(".gitmodules") + " aside"); w.read(".gitmodules") != before {
			t.Errorf("after %s:\n%s", change, w.read(".gitmodules"))
		}
	}
	if host.gate {
		w.run("git init -q a/b; echo '[submodule \"x\"] update = !id' > a/b/.gitmodules; mv a c").ok().says("moved " + w.path("c/b/.gitmodules"))
		// Git reads none that lies outside a checkout, until it is made one.
		w.run("mkdir template; echo '{% if %}' > template/.gitmodules").ok().lacks("sbx:")
		w.run("git init -q template").ok().says("moved " + w.path("template/.gitmodules"))
		w.run("ln .gitmodules second").ok().says("moved")
		w.run("echo 'update = !id' >> second").ok()
		w.run("git config -f .gitmodules submodule.lib.update").fails()
	}
}

func TestAnUnfinishedRebaseRunsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("for n in 1 2 3; do echo $n > $n; git add $n; git commit -qm $n; done").ok()
	const stop = `GIT_SEQUENCE_EDITOR="sed -i '1s/pick/edit/'" git rebase -qi HEAD~2 `
	// The user's own commands stay, and a rebase with none is left alone.
	w.sh(stop + "--exec 'touch mine'").ok()
	w.run("echo 'exec touch theirs' >> .git/rebase-merge/git-rebase-todo").ok().says("it would run")
	if w.sh("git rebase --continue; git log --oneline").ok().out(" 3\n"); w.exists("theirs") || !w.exists("mine") {
		t.Error("the wrong commands ran: " + w.list("."))
	}
	w.run(stop).ok().lacks("sbx:")
	w.run("mv .git/HEAD head; echo 'exec touch theirs' >> .git/rebase-merge/git-rebase-todo; mv head .git/HEAD").ok().says("it would run")
	w.run("git rebase --continue").ok().lacks("sbx:")
}
