// Sbx runs commands in an OS sandbox. See "sbx help".
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx"
	"sbx/cmd/sbx/internal/early"
	"sbx/cmd/sbx/internal/hook"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A command is one subcommand. define declares its flags and returns what
// runs once they are parsed, with the remaining arguments.
type command struct {
	name, args, summary string
	define              func(flags *pflag.FlagSet) func(args []string) error
}

func commands() []command {
	return []command{
		{"run", "[flags] -- CMD [ARG...]", "run a command in the sandbox", defineRun},
		{"ps", "[flags]", "list the kept sandboxes, with their processes and ports", definePS},
		{"stop", "[flags] NAME... | --all", "end kept sandboxes, and all that runs in them", defineStop},
		{"publish", "[flags] PORT", "offer a port of a kept sandbox on this machine's 127.0.0.1", definePublish},
		{"doctor", "[flags]", "check that the sandbox works on this machine", defineDoctor},
		{"init", "[flags]", "write a .sbx.json for this project", defineInit},
		{"trust", "[flags]", "let this project's settings widen the sandbox", defineTrust},
		allowCommand(),
		{"config", "[flags]", "show the merged settings and where each is from", defineConfig},
		{"why", "[flags] read|write|connect TARGET", "explain whether an access is allowed", defineWhy},
		{"learn", "[flags] -- CMD [ARG...]", "run a command and print the settings that it lacked", defineLearn},
		{"profile", "[flags]", "print what the sandbox is built from", defineProfile},
		{"test", "[flags] FILE...", "check that the sandbox allows and denies what the files expect", defineTest},
		{"hook", "[flags] [install|uninstall] " + strings.Join(hook.Names(), "|"), "sandbox an agent's tool calls, through its hooks", defineHook},
		{"check", "[flags] TOOL INPUT", "say whether the permission rules allow a tool call", defineCheck},
		{"checkpoint", "[flags] [list | prune | verify | extract-git [ID] DIR]", "record the workspace, or manage its checkpoints", defineCheckpoint},
		{"diff", "[flags] [ID] [-- PATH...]", "show what has changed since a checkpoint", defineDiff},
		{"rewind", "[flags] [ID] [-- PATH...]", "put the workspace back as it was at a checkpoint", defineRewind},
		{"cache", "[flags] [clear | prune | path PATH]", "show or clear the workspace's private /tmp, caches and state", defineCache},
		{"completion", "bash|zsh|fish", "print a shell's completion script", defineCompletion},
		{"man", "", "print the manual page", defineMan},
		{"version", "", "print the version", defineVersion},
	}
}

func main() {
	if calledAsPrefix(os.Args) {
		os.Exit(exitCode(runLine(os.Args[1])))
	}
	code := exitCode(dispatch(arguments(os.Args)))
	early.Undo()
	os.Exit(code)
}

func dispatch(args []string) error {
	if len(args) == 0 {
		usage(os.Stderr)
		return exitStatus(sbx.ExitFailed)
	}
	name, args := args[0], args[1:]
	if name == "help" || name == "--help" || name == "-h" {
		if len(args) == 0 {
			usage(os.Stdout)
			return nil
		}
		name, args = args[0], []string{"--help"}
	}
	if name == "--version" {
		name = "version"
	}
	for _, c := range commands() {
		if c.name == name {
			return c.run(args)
		}
	}
	return hinted(fmt.Errorf("unknown command %q", name), "to run it in the sandbox: sbx run -- "+name+"; `sbx help` lists the commands")
}

// flagSet returns the command's flags, which print nothing by themselves, and what runs once they are parsed.
func (c command) flagSet() (*pflag.FlagSet, func(args []string) error) {
	flags := pflag.NewFlagSet("sbx "+c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {}
	flags.SetOutput(io.Discard)
	return flags, c.define(flags)
}

func (c command) run(args []string) error {
	flags, do := c.flagSet()
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		fmt.Printf("Usage: sbx %s %s\n\nTo %s.\n\nFlags:\n%s", c.name, c.args, c.summary, flags.FlagUsages())
		return nil
	} else if err != nil {
		err = hinted(err, "`sbx help "+c.name+"` lists the flags")
		if c.name == "hook" {
			return block(err)
		}
		return err
	}
	return do(flags.Args())
}

func usage(w io.Writer) {
	fmt.Fprint(w, "sbx runs commands in an OS sandbox.\n\nUsage: sbx COMMAND [flags]\n\n")
	for _, c := range commands() {
		fmt.Fprintf(w, "  %-11s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\n`sbx help COMMAND` lists a command's flags.\n")
}

// tuneRuntime has a run use one processor: waking a second thread takes longer than the steps of a
// connection do. TLS needs them all, and a terminal's blocking reads would hold the only one.
func tuneRuntime(policy *profile.Policy) {
	if runtime.GOOS == "linux" && !policy.Inspects() && terminal.Find([3]*os.File{os.Stdin, os.Stdout, os.Stderr}) == nil {
		time.AfterFunc(50*time.Millisecond, func() { runtime.GOMAXPROCS(1) }) // the change itself takes more than a short run would gain
	}
}

func defineVersion(*pflag.FlagSet) func([]string) error {
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		version := "(devel)"
		if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
			version = info.Main.Version
		}
		fmt.Printf("sbx %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return nil
	}
}
