package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScript runs testdata/script. Each starts in $WORK/project, a git
// repository, with $WORK/home as the home directory.
func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:       "testdata/script",
		Condition: hostCondition,
		Setup: func(env *testscript.Env) error {
			home, project := filepath.Join(env.WorkDir, "home"), filepath.Join(env.WorkDir, "project")
			if err := errors.Join(os.MkdirAll(home, 0o755), os.MkdirAll(project, 0o755)); err != nil {
				return err
			}
			env.Vars, env.Cd = append(env.Vars, cleanEnv(home)...), project
			env.Setenv("DENIED", deniedText())
			env.Values[skipper{}] = env.T()
			git := exec.Command("git", "init", "-q", "-b", "main", project)
			git.Env = env.Vars
			return git.Run()
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N PROGRAM ARG... is exec, for a program that must exit with N.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if err := ts.Exec(args[1], args[2:]...); err != nil {
					exit, ok := errors.AsType[*exec.ExitError](err)
					if !ok {
						ts.Fatalf("%v", err)
					}
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit status %d, want %s", code, args[0])
				}
			},
			// need TOOL... skips the script if one is missing, except in CI.
			"need": func(ts *testscript.TestScript, _ bool, args []string) {
				for _, tool := range args {
					if _, err := exec.LookPath(tool); err == nil {
						continue
					} else if os.Getenv("CI") != "" {
						ts.Fatalf("cannot skip in CI: %v", err)
					}
					ts.Value(skipper{}).(testscript.T).Skip(strings.Join(args, ", ") + " needed")
				}
			},
		},
	})
}

type skipper struct{}

// deniedText is what a command is told of a hidden path.
func deniedText() string {
	if runtime.GOOS == "darwin" {
		return "Operation not permitted"
	}
	return "Permission denied"
}
