package seatbelt

import (
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/sweep"
	"sbx/internal/terminal"
	"sbx/profile"
	"sbx/seatbelt/javaagent"
)

// Nothing here needs macOS to compile: a test runs it on Linux, with a stand-in for sandbox-exec.

// Backend opens sandboxes with Seatbelt.
type Backend struct{}

// Features implements [backend.Backend].
func (Backend) Features() backend.Features { return backend.Features{} }

// Close implements [backend.Backend]. Nothing can be started before the profile is known.
func (Backend) Close() {}

// A sandbox is what a profile relies on outside. Seatbelt itself comes with each command.
type sandbox struct {
	// Sandbox is nil. It stands for the methods that only a kept one needs.
	backend.Sandbox
	backend.Spec
	layout  backend.Layout
	sweep   sweep.Job
	cleanup cleanup.Stack
}

// Open implements [backend.Backend]. With no mounts a masked file cannot be shown as a copy, so it stays hidden.
func (Backend) Open(spec backend.Spec) (backend.Sandbox, error) {
	if spec.Kept {
		return nil, errors.New("kept sandboxes need Linux")
	}
	s := &sandbox{Spec: spec, sweep: sweep.For(spec.Policy)}
	s.sweep.Paths = append(s.sweep.Paths, Unpinned(spec.Policy)...)
	s.layout.NoRedirect = "macOS cannot redirect the connections of one process"
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) open() error {
	lease, _, err := reserve.Begin(s.Policy, s.sweep)
	if err != nil {
		return err
	}
	s.cleanup.Do(func() { s.Notify(lease.End()...) })
	var parents []fsplan.Point
	for _, dir := range MissingParents(s.Policy) {
		parents = append(parents, fsplan.Point{Path: dir, Outer: rules.Writable, Setup: fsplan.SetupReserve})
	}
	if _, err := lease.Hold(parents, true); err != nil {
		return err
	}
	environ.Prepare(s.Policy, s.Env)
	if s.layout.Proxy, err = net.Listen("tcp", backend.Loopback(0).String()); err != nil {
		return err
	}
	s.cleanup.Close(s.layout.Proxy)
	if s.layout.Files, err = os.MkdirTemp(fspath.RealPath(s.Policy.Places.State), "files-"); err != nil {
		return err
	}
	s.cleanup.Do(func() { os.RemoveAll(s.layout.Files) })
	files := map[string]string{}
	maps.Copy(files, s.Files)
	if s.needsJavaAgent() {
		files[javaAgent] = javaagent.Jar
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.layout.Files, name), []byte(content), 0o400))
	}
	return err
}

// javaAgent gives the JVM the proxy's token, which no option can.
const javaAgent = "proxy-token.jar"

func (s *sandbox) needsJavaAgent() bool { return s.Network.Open && s.Policy.Network.HTTPProxyPort == 0 }

func (s *sandbox) Layout() backend.Layout { return s.layout }

func (s *sandbox) Dial(port uint16) (net.Conn, error) {
	return net.Dial("tcp", backend.Loopback(port).String())
}

func (s *sandbox) Close() { _ = s.cleanup.Run() } // its steps give notices, not errors

func (s *sandbox) Start(command backend.Command, streams [3]*os.File) (backend.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p, job := &process{}, job{Sweep: s.sweep, Trace: s.Trace, Scratch: s.layout.Files}
	s.cleanup.Do(p.close)
	if s.Observe != nil || s.Trace {
		job.Tag = "sbx-" + rand.Text()
	}
	if user := command.Terminal; user != nil {
		if p.terminal, err = terminal.OpenPTY(*user); err != nil {
			return nil, err
		}
		job.Terminal, command.Terminal = p.terminal.Device, nil
		for i, onTerminal := range user.Streams {
			if onTerminal {
				streams[i] = p.terminal.Side
			}
		}
	}
	job.Profile, err = Profile(s.Policy, Run{
		ProxyPort: s.layout.Proxy.Addr().(*net.TCPAddr).AddrPort().Port(), Publish: s.Network.Publish, LiveNetwork: s.Network.Live,
		Terminal: job.Terminal, Readable: []string{fspath.RealPath(self), s.layout.Files}, Tag: job.Tag, Spell: Spell,
	})
	if err != nil {
		return nil, err
	}
	command.Env = s.environment(command.Env)
	if err := p.start(self, job, command, streams); err != nil {
		return nil, err
	}
	p.log.follow(func(d Denial) {
		if s.Observe != nil {
			s.Observe(backend.Nobody, d.Event(s.Policy))
		}
	})
	return p, nil
}

// environment adds what clients need to reach the proxy through Seatbelt.
func (s *sandbox) environment(env profile.Environ) profile.Environ {
	// Seatbelt's "localhost" does not match ::ffff:127.0.0.1.
	env = environ.WithJavaOptions(env, "-Djava.net.preferIPv4Stack=true")
	if s.needsJavaAgent() {
		env = environ.WithJavaOptions(env, "-javaagent:"+filepath.Join(s.layout.Files, javaAgent), "-Djdk.http.auth.tunneling.disabledSchemes=")
	}
	if s.Network.Live && !s.Policy.Isolation.LocalBinding {
		env = env.Without("NO_PROXY", "no_proxy") // only the proxy can follow a change to the local ports
	}
	return env
}
