package seatbelt

import (
	"errors"
	"os"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/terminal"
)

// A process is a command that the supervisor looks after, seen from the launcher.
type process struct {
	*backend.Channel
	sandbox  *sandbox
	id       backend.ID
	terminal *terminal.PTY
}

var errSupervisorEnded = errors.New("the sandbox's supervisor ended before the command did")

func (s *sandbox) Start(command backend.Command, streams [3]*os.File) (_ backend.Process, err error) {
	if err := s.enter(command.ID); err != nil {
		return nil, err
	}
	p := &process{sandbox: s, id: command.ID}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	command.Env = s.environment(command.Env)
	if p.Channel, err = s.control.Branch(backend.Order{Start: &command}, streams[:]...); err != nil {
		return nil, err
	}
	report, fds, err := backend.Receive[backend.Report](p.Channel)
	if err != nil {
		return nil, errSupervisorEnded
	} else if report.Failed != nil {
		return nil, report.Failed.Err()
	}
	p.terminal = terminal.ReceivePTY(fds)
	return p, nil
}

func (p *process) Terminal() *terminal.PTY { return p.terminal }

func (p *process) Wait(stopped func(syscall.Signal)) (backend.Exit, error) {
	defer p.close()
	for s := p.sandbox; ; {
		switch report, _, err := backend.Receive[backend.Report](p.Channel); {
		case err != nil:
			return backend.Exit{}, errSupervisorEnded
		case report.Exited != nil:
			p.Close() // so that a time-out which passes while the log is waited for does not count
			for _, d := range s.log.settle(report.Exited.Status != 0) {
				s.observe(p.id, d)
			}
			return *report.Exited, nil
		default:
			stopped(report.Stopped)
		}
	}
}

func (p *process) close() {
	if p.Channel != nil {
		p.Close()
	}
	p.sandbox.leave(p.id)
}
