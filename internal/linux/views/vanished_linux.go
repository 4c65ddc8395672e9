package views

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/rules"
)

// No mount can take a name out of a listing, and programs fail at a listed name that cannot be opened. So a file whose
// removal is held stays in sight, and git is told to ignore it. Some of git's commands look for the file by name
// all the same. It is made to vanish only while one of those runs, where the host allows that.
// Init cannot see it then either, so whatever reads the real file, or mounts on it, first has it reappear.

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

// vanishFor keeps the removed files out of sight until a git has ended.
func (h *Holder) vanishFor(thread int) {
	if h.seeking[thread] {
		return
	}
	process, err := unix.PidfdOpen(thread, 0)
	if err != nil { // it has gone, or this is not its first thread
		return
	}
	h.seeking[thread] = true
	go func() {
		defer unix.Close(process)
		for n := 0; n <= 0; { // a signal may end the wait
			n, _ = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
		}
		h.lock()()
	}()
}

// inSight stands in Holder.vanished for the mount of a file that the host would not let vanish.
const inSight = -1

// vanishRemoved brings the mounts up to date, before the lock is released.
func (h *Holder) vanishRemoved() {
	for thread := range h.seeking {
		if !isAlive(thread) {
			delete(h.seeking, thread)
		}
	}
	for path := range h.vanished {
		if !h.removed[path] || len(h.seeking) == 0 {
			h.reappear(path)
		}
	}
	for path := range h.removed {
		// The gate and the sweep go by what a repository's own files hold.
		if _, ok := h.vanished[path]; ok || len(h.seeking) == 0 || strings.Contains(path, "/.git/") {
			continue
		}
		tree, err := h.Watcher.Vanish(path)
		if err != nil {
			tree = inSight
		}
		h.vanished[path] = tree
	}
}

// reappear brings back the files at and beneath dir. Those that git must still miss vanish again when the lock is released.
func (h *Holder) reappear(dir string) {
	for path, tree := range h.vanished {
		if !fspath.Within(path, dir) {
			continue
		}
		if delete(h.vanished, path); tree == inSight {
			continue
		} else if err := h.Watcher.Reappear(path, tree); err != nil {
			h.Lose(err)
		}
	}
}
