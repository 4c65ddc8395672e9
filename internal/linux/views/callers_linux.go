package views

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Which programs have their changes held. Any process can pass for one, and gains nothing but a copy by it.

var (
	interpreters = []string{"node", "nodejs", "bun", "deno", "python", "ruby", "perl", "php"}
	// managers are version control, hook installers and scaffolders.
	managers = []string{
		"git", "git-lfs", "jj", "husky", "lefthook", "pre-commit", "pre_commit", "prek", "simple-git-hooks", "overcommit", "lint-staged",
		"cookiecutter", "copier", "cruft", "degit", "tiged", "giget", "yo", "plop",
	}
	// makers are the subcommands by which other tools start a project.
	makers = []string{"new", "create", "init", "create-project", "generate"}
	shells = []string{"sh", "bash", "dash", "zsh", "fish", "touch", "mkdir", "cp", "mv", "ln", "rm", "tee"}
)

func argsOf(thread int) []string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/cmdline") // a caller that has gone is no program
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

func isAlive(thread int) bool {
	return !errors.Is(unix.Access("/proc/"+strconv.Itoa(thread)+"/cwd", unix.F_OK), unix.ENOENT)
}

// Serves implements [gate.Holder].
func (*Holder) Serves(thread int) bool { return managesFiles(argsOf(thread)) }

func managesFiles(args []string) bool {
	if strings.Contains(args[0], " ") && !strings.Contains(args[0], "/") { // a title, as npm sets
		args = strings.Fields(args[0] + " .")
	}
	if slices.Contains(interpreters, strings.TrimRight(filepath.Base(args[0]), "0123456789.")) {
		script := slices.IndexFunc(args[1:], func(arg string) bool {
			return !strings.HasPrefix(arg, "-") || slices.Contains([]string{"-c", "-e", "-"}, arg)
		})
		if script < 0 || strings.HasPrefix(args[1+script], "-") {
			return false
		}
		args = args[1+script:]
	}
	// A package's script may have any name, as in "node_modules/husky/bin.js".
	name := filepath.Base(args[0])
	names := []string{strings.TrimPrefix(name, "-m")}
	if i := strings.LastIndex(args[0], "node_modules/"); i >= 0 {
		names = append(names, strings.Split(args[0][i:], "/")...)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains(managers, name) || strings.HasPrefix(name, "git-") || strings.HasPrefix(name, "create-") || strings.HasPrefix(name, "lefthook")
	}) || len(args) > 1 && slices.Contains(makers, args[1]) && !slices.Contains(shells, name)
}

// remakesFiles reports whether a program's unlink may be the first half of a change, and is followed by some other call if it is not.
func remakesFiles(args []string) bool {
	return filepath.Base(args[0]) == "git" && !slices.Contains(args, "clean")
}

func namesFile(args []string, path string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, filepath.Base(path)) })
}

// gitCommand returns the subcommand that a git runs, and what follows it. It is "" for any other program.
func gitCommand(args []string) (command string, rest []string) {
	for i := 1; i < len(args) && filepath.Base(args[0]) == "git"; i++ {
		if slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree"}, args[i]) {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			return args[i], args[i+1:]
		}
	}
	return "", nil
}

func isGitMove(args []string) bool {
	command, _ := gitCommand(args)
	return command == "mv"
}
