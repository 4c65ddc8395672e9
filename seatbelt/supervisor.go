package seatbelt

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/terminal"
)

type supervisor struct {
	// command and log are process IDs.
	command, log int
	onTerminal   bool
}

func supervise([]string) error {
	if session, _ := unix.Getsid(0); session != os.Getpid() {
		return errors.New(string(backend.RoleSupervise) + " is for sbx's own use") // or it would end someone else's session
	}
	if err := proc.CloseOnExec(complaintFD + 1); err != nil {
		return err
	}
	control, err := backend.InheritChannel(controlFD)
	if err != nil {
		return err
	}
	job, _, err := backend.Receive[job](control)
	if err != nil {
		return err
	}
	defer os.RemoveAll(job.Scratch)
	s := &supervisor{onTerminal: job.Terminal != ""}
	defer endSession(nobody)
	if err := s.start(job); err != nil {
		return err
	}
	// Not before the forks, or the command would inherit this.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGTSTP, unix.SIGTTOU)

	orphaned := make(chan bool)
	go func() {
		err := s.serve(control)
		endSession(nobody)
		orphaned <- err != nil
	}()
	if err := s.await(control); err != nil {
		return err
	}
	if <-orphaned {
		job.Sweep.Run()
	}
	return nil
}

// await tells sbx each time that the command stops, and when it has ended.
func (s *supervisor) await(control *backend.Channel) error {
	for ended := false; !ended; {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(s.command, &status, syscall.WUNTRACED, nil); errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		report := backend.Report{Stopped: syscall.Signal(status >> 8)} // macOS's StopSignal takes SIGSTOP for "continued"
		if ended = status.Exited() || status.Signaled(); ended {
			endSession(s.log)
			report = backend.Report{Exited: &backend.Exit{Status: status}}
		}
		_ = backend.Send(control, report) // if the launcher has gone, serve ends the session
	}
	return nil
}

func (s *supervisor) start(job job) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	if job.Tag != "" {
		// With no log the refusals go unreported, and are refused all the same.
		s.log, _ = syscall.ForkExec(logTool, logArgs(job.Tag), &syscall.ProcAttr{
			Files: []uintptr{null.Fd(), logFD, null.Fd()}, Sys: &syscall.SysProcAttr{Setpgid: true},
		})
	}
	// A group of its own keeps kill(0) inside and lets Ctrl-Z stop it.
	s.command, err = syscall.ForkExec(sandboxExec, []string{sandboxExec, "-p", job.Profile, self, string(backend.RoleExec)}, &syscall.ProcAttr{
		Files: []uintptr{0, 1, complaintFD, commandFD, stderrFD},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: s.onTerminal, Ctty: terminalFD},
	})
	if errors.Is(err, syscall.E2BIG) {
		return fmt.Errorf("the profile has %d bytes, more than sandbox-exec takes; name directories in place of many files", len(job.Profile))
	} else if err != nil {
		return fmt.Errorf("%s: %w", sandboxExec, err)
	}
	// A copy here would keep a pipe open after the command closed it.
	for _, fd := range []int{0, 1, complaintFD, commandFD, stderrFD, logFD} {
		_ = unix.Dup2(int(null.Fd()), fd) // both are open
	}
	return nil
}

// serve carries out the launcher's orders until it leaves. An error means that it was killed.
func (s *supervisor) serve(control *backend.Channel) error {
	for {
		order, _, err := backend.Receive[backend.Order](control)
		if err != nil || order.Leave {
			return err
		}
		order.Signal.Deliver(s.command, s.foreground())
	}
}

// foreground returns the process group that keyboard signals are for.
func (s *supervisor) foreground() int {
	if group, err := terminal.ForegroundGroup(terminalFD); s.onTerminal && err == nil && inSession(group) {
		return group
	}
	return s.command
}

// inSession reports whether pid is another process of the session that this one leads.
func inSession(pid int) bool {
	session, err := unix.Getsid(pid)
	return pid > 1 && err == nil && session == os.Getpid() && pid != session
}

// nobody is no process's ID.
const nobody = 0

// endSession kills every process of the session but spared, and their
// descendants. macOS keeps no record of one that has left both session and parent.
func endSession(spared int) {
	const rounds = 200 // a process that is stuck in the kernel must not hold sbx for ever
	for round := range rounds {
		all, doomed := parents(), map[int]bool{}
		for pid := range all {
			if pid != spared && inSession(pid) {
				doomed[pid] = true
			}
		}
		if len(doomed) == 0 {
			return
		}
		for known := 0; known < len(doomed); {
			known = len(doomed)
			for pid, parent := range all {
				if doomed[parent] {
					doomed[pid] = true
				}
			}
		}
		for pid := range doomed {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
		time.Sleep(time.Duration(round) * 100 * time.Microsecond)
	}
}
