package views

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/rules"
)

// No mount can take a name out of a listing, and programs fail at a listed name that cannot be opened. The gate could, but a
// signal would then cut listings short, and a shell's glob would miss names. So a removed file stays in sight, and git is
// told to ignore it. Some of git's commands look for the file by name all the same. It vanishes only while one of those runs.

var (
	// seekers take no notice of what is ignored. "git stash" runs some of them.
	seekers = []string{"am", "apply", "checkout-index", "mv", "update-index"}
	// aloof commands do not look at tracked files. "git clean" would fail at an untracked one that has vanished.
	aloof = []string{"branch", "cat-file", "clean", "config", "fetch", "gc", "log", "maintenance", "push", "rev-parse", "show"}
)

// seeksByName reports whether a git may look at a file that it ignores, and that its index lacks.
func seeksByName(args []string) bool {
	command, rest := gitCommand(args)
	for i, arg := range rest {
		// What is no path and is taken for one does no harm.
		if command == "commit" && !strings.HasPrefix(arg, "-") && (i == 0 || !regexp.MustCompile(`^-\w*[mF]$`).MatchString(rest[i-1])) {
			return true
		}
	}
	return slices.Contains(seekers, command)
}

// indexListsRemoved reports whether git tracks one of the removed files, and so must find it missing.
func (h *Holder) indexListsRemoved() (lists bool) {
	for path := range h.removed {
		if repo, _ := git.Find(fspath.Parent(path)); repo.GitDir != "" && !lists {
			isIt := func(rel []byte) bool { return string(rel) == strings.TrimPrefix(path[len(repo.Root):], "/") }
			_ = git.Staged(repo.GitDir, git.HashSize(repo.GitDir), isIt, func(string, git.Item, bool) { lists = true }) // git cannot read it either
		}
	}
	return lists
}

// gitMayNotIgnore reports whether a removed file has no exclusion, or a ".gitignore" may overrule that. Git would then add the file again.
func (h *Holder) gitMayNotIgnore() bool {
	for path := range h.removed {
		top, _ := held.CheckoutOf(path)
		if list, _ := held.ExcludeFile(path); top != "" && list == "" {
			return true
		}
		for dir := fspath.Parent(path); top != "" && fspath.Within(dir, top); dir = fspath.Parent(dir) {
			data, _ := git.ReadFile(dir + "/.gitignore") // mostly there is none
			if slices.ContainsFunc(strings.Fields(string(data)), func(line string) bool {
				return line[0] == '!' && !strings.HasSuffix(line, "/") && rules.MatchPath(filepath.Base(line[1:]), filepath.Base(path))
			}) {
				return true
			}
		}
	}
	return false
}

// mustMiss reports whether a git that is starting has to find the removed files missing.
func (h *Holder) mustMiss(args []string) bool {
	command, _ := gitCommand(args)
	return len(h.removed) > 0 && !slices.Contains(aloof, command) && (seeksByName(args) || h.indexListsRemoved() || h.gitMayNotIgnore())
}

func (h *Holder) isSought() bool {
	for _, g := range h.gits {
		if g.seeks {
			return true
		}
	}
	return false
}
