package initd

import (
	"errors"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/runner"
)

// runCommand is one command's whole life. It takes over the descriptors. Unless the sandbox is kept, it ends init.
func (s *sandbox) runCommand(command backend.Command, channelFD int, given, cgroups []int) {
	to, err := backend.InheritChannel(channelFD)
	if err != nil {
		closeAll(append(given, cgroups...))
		return
	}
	defer to.Close()
	streams, err := openStreams(given, command.Terminal)
	var p *runner.Process
	s.showHeld()
	if err == nil {
		p, err = s.start(command, streams, cgroups)
	}
	closeAll(cgroups)
	switch pty := streams.terminal; {
	case err != nil:
		s.hideHeld()
		streams.release()
		streams.close()
		_ = backend.Send(to, backend.Failed(err)) // if the launcher has gone, serve ends the sandbox
		return
	case pty != nil:
		_ = backend.Send(to, backend.Report{Running: true}, int(pty.Master.Fd()), int(pty.Probe.Fd()))
	default:
		_ = backend.Send(to, backend.Report{Running: true})
	}
	streams.release()
	for _, feed := range streams.feeds {
		go feed()
	}
	exit := backend.Exit{Status: p.Attend(to)}
	if ports := s.network.RefusedPorts(); len(ports) > 0 {
		s.launcher.tellRefusal(backend.Refusal{By: command.ID, Ports: ports})
	}
	if s.Kept {
		exit.Left = s.survey(false)
		s.sweep(to, func(by backend.ID, at time.Time) bool {
			return by == command.ID || !exit.Left.Busy || s.isAbandoned(by, at)
		})
	} else {
		exit.Left = s.leftovers(exit.Status)
		s.finish(to)
		exit.Left.Relinks, exit.Left.Unmoved = s.relinks()
	}
	s.hideHeld()
	streams.close()
	if lost := s.lost.Load(); lost != nil && exit.Status.Signaled() {
		_ = backend.Send(to, backend.Report{Lost: (*lost).Error()})
	}
	err = backend.Send(to, backend.Report{Exited: &exit})
	if !s.Kept {
		s.sweepAlone(err)
		s.tidyBare()
		syscall.Exit(0)
	}
	proc.Worked()
}

func (s *sandbox) start(command backend.Command, streams *streams, cgroups []int) (p *runner.Process, err error) {
	if len(command.Files) > 0 && s.mounts != nil { // otherwise they have been there from the start
		if err := s.mounts.AddFiles(command.Files); err != nil {
			return nil, err
		}
	}
	if command.Files = nil; !s.Mode.Gated() && s.watcher != nil {
		s.watcher.ShowSockets()
	}
	switch {
	case s.Kept && s.Mode.Bare():
	case s.Kept:
		if err := s.watcher.CatchUp(); err != nil {
			s.lose(err)
			return nil, err
		}
		if !s.Mode.Gated() && s.forker.ruleset != nil {
			err = streams.relayFiles()
		}
	case streams.terminal != nil:
		err = streams.leadSession()
		fallthrough
	default:
		for _, fd := range streams.fds {
			s.forker.ruleset.AllowStream(fd)
		}
	}
	if err = errors.Join(err, s.adoptStreams(streams)); err != nil {
		return nil, err
	}
	if p, err = s.runner.Start(command, streams.fds, streams.master(), cgroups); s.lost.Load() != nil || s.ending.Load() {
		s.killAll() // again, as the command may not have been there the first time
	}
	if errors.Is(err, syscall.EMFILE) {
		err = errors.New("the sandbox has too many open files")
	}
	return p, err
}

// leftovers returns what a command that ended by itself has left running.
func (s *sandbox) leftovers(status syscall.WaitStatus) (left backend.Survey) {
	if !status.Signaled() && s.runner.Busy() {
		time.Sleep(runner.Settle)
		left.Processes = runner.List()
	}
	return left
}
