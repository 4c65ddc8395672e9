package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sbx/internal/shell"
	"sbx/profile"
)

// arguments returns sbx's own arguments. Called as sbx-shell, it takes a shell's, and none of them is a flag of sbx's.
func arguments(argv []string) []string {
	name, login := strings.CutPrefix(filepath.Base(argv[0]), "-")
	if name != "sbx-shell" {
		return argv[1:]
	}
	args := []string{"run", "--as-shell"}
	if workspace := os.Getenv("SBX_WORKSPACE"); workspace != "" {
		args = append(args, "--workspace", workspace)
	}
	args = append(args, "--")
	if login {
		args = append(args, "-l")
	}
	return append(args, argv[1:]...)
}

// shellCall returns the job that gives a shell these arguments.
func shellCall(args []string) job {
	j := program(append([]string{bash()}, args...))
	words := make([]shell.Word, len(args))
	for i, arg := range args {
		words[i].Value = arg
	}
	// Code that is given arguments can only be judged along with them.
	if code, rest, ok := shell.Script(words); ok && len(rest) == 0 {
		j.line, j.isScript = code.Value, true
	}
	return j
}

// shellEnviron names a real shell in $SHELL, since sbx cannot start again inside the sandbox.
func shellEnviron() []string {
	path, _ := exec.LookPath(bash()) // then nothing will run
	return profile.Environ(os.Environ()).With(path, "SHELL")
}

// bash is what agents write for. Without it there is sh.
func bash() string {
	if _, err := exec.LookPath("bash"); err == nil {
		return "bash"
	}
	return "/bin/sh"
}
