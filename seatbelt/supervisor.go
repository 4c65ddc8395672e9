package seatbelt

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/reserve"
)

// A supervisor looks after one sandbox from outside.
type supervisor struct {
	job
	null   *os.File
	forker forker
	census *census
	// commands counts those that have yet to be reported on.
	commands sync.WaitGroup

	// mu guards the launcher's latest duty, and its journal.
	mu      sync.Mutex
	duty    duty
	journal []int
}

// A forker is the process inside, as the supervisor sees it.
type forker struct {
	// mu is held from an order until its report.
	mu      sync.Mutex
	channel *backend.Channel
	pid     int
	ended   chan struct{}
}

func supervise([]string) (err error) {
	if err := proc.CloseOnExec(channelFD); err != nil {
		return err
	}
	control, err := backend.InheritChannel(channelFD)
	if err != nil {
		return err
	}
	s := &supervisor{}
	if s.job, _, err = backend.Receive[job](control); err != nil {
		return err
	}
	defer os.RemoveAll(s.Scratch)
	if s.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
		return err
	}
	proc.WithstandSignals()
	defer s.startLog()()
	if err := s.startForker(); err != nil {
		return err
	}
	s.census = startCensus(s.forker.pid)
	if _, _, err := backend.Receive[forkReport](s.forker.channel); err != nil {
		s.census.family.Kill()
		return nil // sandbox-exec has said why
	}
	_ = backend.Send(control, backend.Report{Running: true}) // if the launcher has gone, serve returns
	go func() {
		<-s.forker.ended
		_ = backend.Send(control, backend.Report{Lost: errForkerEnded.Error()})
	}()
	orphaned := s.serve(control)
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	if orphaned && len(s.journal) > 0 {
		s.duty.Sweep.Run()
		reserve.MarkSwept(s.journal[0])
	}
	closeAll(s.journal)
	return nil
}

// end kills all that runs, and lets the launcher hear of each command's end.
func (s *supervisor) end() {
	s.census.family.Kill()
	reported := make(chan struct{})
	go func() { s.commands.Wait(); close(reported) }()
	select {
	case <-reported:
	case <-time.After(time.Second): // a process that has not been found holds a leader's channel
	}
}

// startLog may fail. With no log the refusals go unreported, and are refused all the same.
func (s *supervisor) startLog() (stop func()) {
	defer unix.Close(logFD)
	if s.Tag != "" {
		if pid, err := syscall.ForkExec(logTool, logArgs(s.Tag), &syscall.ProcAttr{Files: []uintptr{s.null.Fd(), logFD, s.null.Fd()}}); err == nil {
			return func() { _ = unix.Kill(pid, unix.SIGKILL) } // it may have ended
		}
	}
	return func() {}
}

func (s *supervisor) startForker() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	channel, theirs, err := backend.NewChannel()
	if err != nil {
		return err
	}
	defer theirs.Close()
	pid, err := syscall.ForkExec(sandboxExec, []string{sandboxExec, "-p", s.Profile, self, string(backend.RoleFork)}, &syscall.ProcAttr{
		Files: []uintptr{s.null.Fd(), s.null.Fd(), complaintFD, theirs.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if errors.Is(err, syscall.E2BIG) {
		return fmt.Errorf("the profile has %d bytes, more than sandbox-exec takes; name directories in place of many files", len(s.Profile))
	} else if err != nil {
		return fmt.Errorf("%s: %w", sandboxExec, err)
	}
	s.forker = forker{channel: channel, pid: pid, ended: make(chan struct{})}
	go func() {
		defer close(s.forker.ended)
		outlast(pid)
	}()
	return nil
}

// serve carries out the launcher's orders until it leaves, and reports whether it was killed.
func (s *supervisor) serve(control *backend.Channel) (orphaned bool) {
	for {
		switch order, fds, err := backend.Receive[backend.Order](control); {
		case err != nil || order.Leave:
			return err != nil
		case order.Start != nil && len(fds) == 4:
			s.commands.Go(func() { s.run(*order.Start, fds[0], fds[1:]) })
		case order.Query != nil && len(fds) == 1:
			go s.answer(*order.Query, fds[0])
		case order.Terminate:
			for pid := range s.census.running() {
				_ = unix.Kill(pid, unix.SIGTERM) // it may have ended
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		default: // the supervisor is out of descriptors, and the launcher finds the order's channel closed
			closeAll(fds)
		}
	}
}

// answer serves a query on its own channel.
func (s *supervisor) answer(q backend.Query, fd int) {
	to, err := backend.InheritChannel(fd)
	if err != nil {
		return
	}
	defer to.Close()
	var a backend.Answer
	switch {
	case q.Update:
		a.Survey.Busy = s.takeDuty(to)
	case q.Owner != 0:
		a.Owner = s.census.owner(q.Owner)
	default:
		a.Survey = s.census.survey(q.Processes, s.Listens)
	}
	_ = backend.Send(to, a) // the launcher may have lost interest
}

// takeDuty reports whether it has kept the last one, because something still runs.
func (s *supervisor) takeDuty(from *backend.Channel) (busy bool) {
	next, journal, err := backend.Receive[duty](from)
	if err != nil || len(journal) == 0 && len(s.census.running()) > 0 {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	closeAll(s.journal)
	s.duty, s.journal = next, journal
	return false
}
