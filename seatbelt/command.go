package seatbelt

import (
	"errors"
	"slices"
	"time"

	"sbx/internal/backend"
	"sbx/internal/runner"
)

// run is one command's whole life in the supervisor. It takes over the descriptors.
func (s *supervisor) run(command backend.Command, fd int, streams []int) {
	to, err := backend.InheritChannel(fd)
	if err != nil {
		closeAll(streams)
		return
	}
	defer to.Close()
	leader, pty, err := s.fork(command, streams)
	closeAll(streams) // a copy here would keep a pipe open after the command closed it
	defer closeAll(pty)
	var p *runner.Process
	if err == nil {
		if p, err = runner.Direct(leader, command, s.census.family.Look); err != nil {
			s.census.leave(leader.PID)
		}
	}
	if err != nil {
		_ = backend.Send(to, backend.Failed(err)) // if the launcher has gone, serve ends the sandbox
		return
	}
	_ = backend.Send(to, backend.Report{Running: true}, pty...)
	exit := backend.Exit{Status: p.Attend(to)}
	if s.Kept {
		s.census.leave(leader.PID)
		exit.Left = s.census.survey(false, s.Listens)
	} else {
		if !exit.Status.Signaled() && len(s.census.running()) > 0 {
			time.Sleep(runner.Settle)
			exit.Left.Processes = runner.ListOf(s.census.running())
		}
		s.census.family.Kill()
	}
	_ = backend.Send(to, backend.Report{Exited: &exit})
}

// fork returns a leader that has been counted, and has yet to be told what to run. pty are its terminal's descriptors.
func (s *supervisor) fork(command backend.Command, streams []int) (leader runner.Leader, pty []int, err error) {
	channel, theirs, err := backend.NewChannel()
	if err != nil {
		return leader, nil, err
	}
	defer theirs.Close()
	streams = slices.Clone(streams)
	for i := range streams {
		if command.Terminal != nil && command.Terminal.Streams[i] {
			streams[i] = int(s.null.Fd()) // the user's own terminal must not get inside
		}
	}
	report, pty, err := s.forker.ask(forkOrder{command.Terminal}, append([]int{int(theirs.Fd())}, streams...))
	leader = runner.Leader{PID: report.PID, Channel: channel, Terminal: -1}
	if len(pty) > 0 {
		leader.Terminal = pty[0]
	}
	switch {
	case err != nil:
		err = errForkerEnded
	case report.Error != "":
		err = errors.New(report.Error)
	case len(pty) != 2 && command.Terminal != nil || len(pty) != 0 && command.Terminal == nil || !s.census.join(leader, command.ID):
		err = errors.New("the command's parent ended as it started")
	}
	if err != nil {
		channel.Close()
	}
	return leader, pty, err
}

var errForkerEnded = errors.New("sbx's own process in the sandbox was killed")

func (f *forker) ask(order forkOrder, fds []int) (forkReport, []int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = backend.Send(f.channel, order, fds...) // if it has ended, there is no report
	return backend.Receive[forkReport](f.channel)
}
