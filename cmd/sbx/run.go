package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"sbx"
	"sbx/cmd/sbx/internal/hook"
	"sbx/cmd/sbx/internal/job"
	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

func defineRun(flags *pflag.FlagSet) func([]string) error {
	flags.SetInterspersed(false) // what follows the command's name is the command's
	script := flags.StringP("command", "c", "", "run shell `code`; any arguments become $0, $1 and so on")
	settings := settingsFlags(flags)
	cmd := &sbx.Cmd{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Messages: os.Stderr, Foreground: true, Dedicated: true}
	limitFlags(flags, cmd)
	flags.Func("keep", "run in this workspace's sandbox of that `name`, which lasts, and start it if need be", once(&cmd.Keep))
	flags.IntVar(&cmd.Owner, "owner", 0, "end a sandbox that --keep starts when the process with this `pid` does")
	forAgent := flags.Bool("keep-for-agent", false, "like --keep, in a sandbox that lasts as long as the calling agent")
	flags.BoolVarP(&cmd.Quiet, "quiet", "q", false, "do not print refusals")
	flags.BoolVar(&cmd.Trace, "trace", false, "report refused reads too")
	reportTo := flags.String("report", "", "write every decision to `file`, as JSON lines")
	mode := modeFlag(flags, "permission-mode", "try the permission rules in this `mode` first, and ask on the terminal")
	record := flags.Bool("checkpoint", false, "record the workspace first, for sbx rewind")
	controlFD := flags.Int("control-fd", 0, "read new network lists from descriptor `n`, one srt config a line")
	cdLink := flags.String("cd-link", "", "for sbx hook: leave a link to the directory that the code ends in")
	asShell := flags.Bool("as-shell", false, "for sbx-shell: the arguments are a shell's")
	encoded := flags.Bool("percent-encoded", false, "for sbx hook: the code has %XX for what cannot be typed")
	ownHome := flags.String(settleFlag, "", "for an agent's preset: make its own directories under this one")
	for _, name := range []string{"cd-link", "as-shell", "percent-encoded", settleFlag} {
		flags.Lookup(name).Hidden = true
	}

	return func(args []string) error {
		if *encoded {
			var err error
			if *script, err = url.PathUnescape(*script); err != nil {
				return err
			}
		}
		j := job.Program(args)
		if *asShell {
			j = job.ShellCall(args)
		} else if flags.Changed("command") {
			j = job.ShellCall(append([]string{"-c", "--", *script}, args...))
		}
		if len(j.Args) == 0 {
			return hinted(errors.New("no command to run"), "sbx run -- CMD [ARG...], or sbx run -c 'shell code'")
		}
		if *ownHome != "" && isEnclosed() {
			return settle(*ownHome, j.Args)
		}
		var err error
		if cmd.Args, err = withOwnHomes(j.Args, *settings); err != nil {
			return err
		}
		cmd.Settings = *settings
		if outer := outerSandbox(); outer != nil && outer.Certain {
			return runWithin(outer, flags, cmd, j, *mode)
		}
		if *asShell {
			cmd.Env = shellEnviron()
		}
		if cmd.Owner != 0 && cmd.Keep == "" && !*forAgent {
			return errors.New("--owner needs --keep")
		} else if (*asShell || *forAgent) && cmd.Keep == "" {
			job.KeepForAgent(cmd)
		}
		cancel := cmd.Prepare()
		defer cancel()
		if *reportTo != "" {
			log, err := openReport(cmd, *reportTo)
			if err != nil {
				return err
			}
			defer closeReport(log)
		}
		var control *os.File
		cmd.LiveNetwork = flags.Changed("control-fd")
		if cmd.LiveNetwork {
			var err error
			if control, err = openControl(*controlFD); err != nil {
				return err
			}
		}
		whole := isWholeAgent(*settings)
		cmd.Screen = func(policy *profile.Policy) error {
			if err := j.Admit(cmd, policy, *mode); err != nil {
				return err
			} else if err := j.Record(policy, *record); err != nil {
				return err
			} else if whole && !flags.Changed("checkpoint") {
				recordStart(policy, j)
			}
			tuneRuntime(policy)
			return j.LeaveIfExcluded(cmd, policy)
		}
		// These flags need the policy here. Once that is loaded, Start calls Screen for a kept command too.
		var policy *profile.Policy
		if *mode != "" || *record || whole || flags.Changed("cd-link") {
			if policy, err = cmd.Policy(); err != nil {
				return err
			}
		}
		var dirReport *hook.DirReport
		if flags.Changed("cd-link") {
			if dirReport, err = hook.NewDirReport(policy); err != nil {
				return err
			}
			cmd.Args = []string{job.Bash(), "-c", dirReport.After("eval " + text.Quote(" "+j.Line))}
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		if control != nil {
			go followControl(control, cmd)
		}
		err = cmd.Wait()
		if dirReport != nil {
			err = cmp.Or(err, dirReport.Link(*cdLink))
		}
		passOnInterrupt(err)
		return err
	}
}

func openReport(cmd *sbx.Cmd, path string) (*report.Log, error) {
	if !report.IsDevice(path) {
		cmd.Settings.DenyWrite = append(cmd.Settings.DenyWrite, path)
	}
	policy, err := cmd.Policy()
	if err != nil {
		return nil, err
	}
	log, err := report.OpenLog(policy, path)
	if err != nil {
		return nil, fmt.Errorf("--report: %w", err)
	}
	cmd.Observe = log.Write
	return log, nil
}

func closeReport(log *report.Log) {
	if err := log.Close(); err != nil {
		report.Line(os.Stderr, "the report is incomplete: "+err.Error(), "")
	}
}

// passOnInterrupt dies of the Ctrl-C that the command died of. A shell goes on
// with its loop or script if its child merely exits with 130.
func passOnInterrupt(err error) {
	exit, ok := errors.AsType[*sbx.ExitError](err)
	if !ok || !exit.Status.Signaled() || exit.Status.Signal() != syscall.SIGINT || !inForegroundJob() {
		return
	}
	signal.Reset(syscall.SIGINT)
	pid := os.Getpid()
	if exit.Interrupted {
		pid = 0
	}
	if syscall.Kill(pid, syscall.SIGINT) == nil {
		time.Sleep(time.Second) // another thread takes the signal
	}
}

// inForegroundJob reports whether a shell has given sbx's process group the terminal.
func inForegroundJob() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := terminal.ForegroundGroup(int(tty.Fd()))
	session, _ := unix.Getsid(0) // cannot fail for this process
	return err == nil && group == unix.Getpgrp() && session != os.Getpid()
}
