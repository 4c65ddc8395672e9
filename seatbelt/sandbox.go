package seatbelt

import (
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/reserve"
	"sbx/internal/sweep"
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

// A sandbox is a supervisor and all that it looks after, seen from the launcher.
type sandbox struct {
	backend.Spec
	layout backend.Layout
	// profile is what Seatbelt enforces. It was written for Policy and run, and serves latest too.
	profile string
	run     Run
	latest  atomic.Pointer[profile.Policy]
	control *backend.Channel
	log     *denialLog
	// lost is why no more commands can start.
	lost    atomic.Pointer[string]
	shift   shift
	cleanup cleanup.Stack
}

// Open implements [backend.Backend]. With no mounts a masked file cannot be shown as a copy, so it stays hidden.
func (Backend) Open(spec backend.Spec) (_ backend.Sandbox, err error) {
	if spec.Policy, err = searched(spec.Policy); err != nil {
		return nil, err
	}
	s := &sandbox{Spec: spec}
	s.latest.Store(spec.Policy)
	s.layout.NoRedirect = "macOS cannot redirect the connections of one process"
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) open() error {
	// This lease is for sbx's own directories. Each shift has another, for its sweep.
	lease, err := reserve.Begin(s.Policy, sweep.Job{})
	if err != nil {
		return err
	}
	s.cleanup.Do(func() { s.Notify(lease.End()...) })
	s.cleanup.Do(func() {
		s.shift.mu.Lock()
		defer s.shift.mu.Unlock()
		s.endShift(backend.Nobody)
	})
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
		err = errors.Join(err, os.WriteFile(filepath.Join(s.layout.Files, name), []byte(content), backend.FileMode(content)))
	}
	if s.ServeAgent != nil && err == nil {
		err = s.openAgent()
	}
	if err != nil {
		return err
	}
	return s.confine()
}

// confine writes the profile, and has the supervisor put it in force.
func (s *sandbox) confine() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s.run = Run{
		ProxyPort: s.layout.Proxy.Addr().(*net.TCPAddr).AddrPort().Port(), Publish: s.Network.Publish, LiveNetwork: s.Network.Live,
		Readable: []string{fspath.RealPath(self), s.layout.Files}, Agent: s.layout.Agent, Spell: Spell,
	}
	if s.Observe != nil || s.Trace {
		s.run.Tag = "sbx-" + rand.Text()
	}
	if s.profile, err = Profile(s.Policy, s.run); err != nil {
		return err
	}
	return s.launch(self, job{
		Profile: s.profile, Tag: s.run.Tag, Scratch: s.layout.Files, Kept: s.Kept, Listens: s.Policy.Isolation.LocalBinding || len(s.run.Publish) > 0,
	})
}

func (s *sandbox) openAgent() error {
	path := filepath.Join(s.layout.Files, agentSocket)
	if len(path) > maxSocketPath {
		s.Notify(profile.Notice{Text: "git cannot sign and ssh cannot log in, since " + path + " is too long for a socket", Hint: "set $XDG_STATE_HOME to a shorter path"})
		return nil
	}
	l, err := net.Listen("unix", path)
	if err == nil {
		s.cleanup.Close(l)
		s.layout.Agent = path
		s.ServeAgent(l)
	}
	return err
}

const agentSocket, maxSocketPath = "agent", 103

// javaAgent gives the JVM the proxy's token, which no option can.
const javaAgent = "proxy-token.jar"

func (s *sandbox) needsJavaAgent() bool { return s.Network.Open && s.Policy.Network.HTTPProxyPort == 0 }

func (s *sandbox) Layout() backend.Layout { return s.layout }

func (s *sandbox) Dial(port uint16) (net.Conn, error) {
	return net.Dial("tcp", backend.Loopback(port).String())
}

func (s *sandbox) Close() { _ = s.cleanup.Run() } // its steps give notices, not errors

// Listen is for a loopback of the sandbox's own. Here its servers, and the host's, need no go-between.
func (s *sandbox) Listen(netip.AddrPort) (net.Listener, error) { return nil, errors.ErrUnsupported }

func (s *sandbox) Survey(processes bool) backend.Survey {
	answer, _, _ := s.control.Ask(backend.Query{Processes: processes}, nil) // if the supervisor has gone, nothing is known to run
	if !answer.Survey.Busy {
		s.Sweep() // the last of this shift, since nobody asks an empty sandbox to sweep
	}
	return answer.Survey
}

func (s *sandbox) Owner(client net.Addr) backend.ID {
	addr, _ := netip.ParseAddrPort(client.String()) // with no port, it is nobody's
	answer, _, _ := s.control.Ask(backend.Query{Owner: addr.Port()}, nil)
	return answer.Owner
}

func (s *sandbox) Terminate() {
	_ = backend.Send(s.control, backend.Order{Terminate: true}) // if the supervisor has gone, nobody knows whom to signal
}

func (s *sandbox) observe(by backend.ID, d Denial) {
	if s.Observe != nil {
		s.Observe(by, d.Event(s.latest.Load()))
	}
}

// environment adds what clients need to reach the proxy through Seatbelt, and Apple's tools a temporary directory.
func (s *sandbox) environment(env profile.Environ) profile.Environ {
	if !s.Policy.Files.Disabled {
		env = env.With(userDirsSuffix(s.Policy), userDirsVariable)
	}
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
