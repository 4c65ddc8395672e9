package integration

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

// TestWhyAgreesAboutRepositories is TestWhyAgreesWithTheKernel for what sbx protects unasked, on every interface.
func TestWhyAgreesAboutRepositories(t *testing.T) {
	t.Parallel()
	forSeeds(t, "1-4", func(tree *randomTree) {
		if !tree.hasGate() {
			return
		}
		tree.withDeepRepository()
		gitFiles := []string{"hooks/pre-commit", "config", "config.worktree", "commondir", "index", "info/exclude", "description"}
		names := []string{".mcp.json", ".envrc", ".bashrc", ".vscode/tasks.json", ".claude/settings.json", ".claude/notes.md", ".github/hooks/x", ".github/x", "config", "hooks/x", ".gitmodules"}
		targets := []string{".git/config", ".git/hooks/pre-commit", ".git/index", deep + "old/.git/hooks/pre-commit", deep + "old/.git/config"}
		var made []string
		for i := range 5 {
			dir := path.Join(pickOne(tree.Rand, ".", "a/b", deep, deep+"old", "node_modules", deep+"vendor"), fmt.Sprint("r", i))
			gitDir := dir + "/.git"
			switch tree.IntN(4) {
			case 0:
				tree.sh("git init -q --bare " + dir).ok()
				gitDir = dir
			case 1: // as a submodule is
				gitDir = deep + "old/.git/modules/m" + fmt.Sprint(i)
				tree.sh("mkdir -p " + path.Dir(gitDir) + "; git init -q --separate-git-dir " + gitDir + " " + dir).ok()
				targets = append(targets, dir+"/.git")
			default:
				tree.sh("git init -q " + dir).ok()
			}
			made = append(made, dir)
			for range 2 {
				name := path.Join(dir, pickOne(tree.Rand, names...))
				if tree.sh("mkdir -p " + path.Dir(name)).ok(); tree.IntN(2) == 0 && path.Base(name) != "config" {
					tree.write(name, "")
				}
				targets = append(targets, name, path.Join(gitDir, pickOne(tree.Rand, gitFiles...)))
			}
		}
		lifted := pickOne(tree.Rand, "none", "**/.envrc", pickOne(tree.Rand, made...), pickOne(tree.Rand, targets[2:]...))
		settings := fmt.Sprintf(`{"sandbox": {"filesystem": {"unprotect": [%q]}}}`, tree.path(lifted))
		tree.log = append(tree.log, made...)

		var attempts []string
		var expected strings.Builder
		for _, target := range slices.Compact(slices.Sorted(slices.Values(targets))) {
			attempts = append(attempts, "write", tree.path(target))
			verdict := "allow"
			if why := tree.sbx("why", "--settings", settings, "write", target); why.code != 0 {
				verdict = "deny"
			}
			check := tree.sbx("check", "--settings", settings, "--mode", "bypassPermissions", "Write", tree.path(target))
			check.want(strings.HasPrefix(strings.Replace(check.stdout, "ask", "deny", 1), verdict), "why's verdict, "+verdict) // a person may open it
			fmt.Fprintln(&expected, verdict, "write", target)
		}
		expected.WriteString("deny write absent/.git/hooks/pre-commit\n")
		tree.sbx("test", "--settings", settings, tree.write("~/policy.expect", expected.String())).ok()
		tree.compareWhy(settings, attempts)
	})
}
