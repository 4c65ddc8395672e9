package sbx

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/sweep"
	"sbx/profile"
	"sbx/seatbelt"
	"sbx/seatbelt/javaagent"
)

// Nothing here needs macOS to compile: a test builds it for Linux, with a stand-in for sandbox-exec.

func init() { seatbelt.Serve() }

func isUnavailable(err error) bool { return errors.Is(err, seatbelt.ErrUnavailable) }

// launch starts the command under Seatbelt.
func (r *run) launch() (err error) {
	job := seatbelt.Job{Sweep: sweep.For(r.policy), Trace: r.Trace}
	job.Sweep.Paths = append(job.Sweep.Paths, seatbelt.Unpinned(r.policy)...)
	if job.Scratch, err = r.prepareHost(job.Sweep); err != nil {
		return err
	}
	if err := r.checkPublished(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Every process of every user can reach this port, hence the token.
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(loopback(0)))
	if err != nil {
		return err
	}
	r.gateway.Token = rand.Text()
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	defer func() {
		if err != nil {
			listener.Close()
		}
	}()
	command, err := r.command(port, job.Scratch)
	if err != nil {
		return err
	}

	if r.printer != nil || r.Observe != nil || r.Trace {
		job.Tag = "sbx-" + rand.Text()
	}
	facts := seatbelt.Run{
		ProxyPort: port, Publish: r.Publish, LiveNetwork: r.LiveNetwork,
		Readable: []string{fspath.RealPath(self), job.Scratch}, Tag: job.Tag, Spell: seatbelt.Spell,
	}
	var tty *seatbelt.Terminal
	if r.terminal != nil {
		if tty, err = seatbelt.OpenTerminal(r.terminal); err != nil {
			return err
		}
		facts.Terminal, job.Terminal = tty.Device, tty.Device
	}
	if job.Profile, err = seatbelt.Profile(r.policy, facts); err != nil {
		tty.Close()
		return err
	}
	box, err := seatbelt.Start(job, command, r.streams.Files, tty)
	if cannot, ok := errors.AsType[*seatbelt.ExecError](err); ok {
		return cannotRun(err, cannot.NotFound)
	} else if err != nil {
		return err
	}
	r.sandbox, r.limits.NoRedirect = box, "macOS cannot redirect the connections of one process"
	if tty != nil {
		if err := r.relay(tty.Master, tty.Probe); err != nil {
			return err
		}
	}
	box.FollowLog(func(d seatbelt.Denial) { r.observe(d.Event(r.policy)) })
	r.gateway.Go(func() error { return r.gateway.Serve(listener) })
	return nil
}

// prepareHost makes the directories that the run needs. It returns one for files that the command may only read.
func (r *run) prepareHost(job sweep.Job) (files string, err error) {
	lease, _, err := reserve.Begin(r.policy, job)
	if err != nil {
		return "", err
	}
	r.tidy = func() []profile.Notice {
		os.RemoveAll(files)
		return lease.End()
	}
	var parents []fsplan.Point
	for _, dir := range seatbelt.MissingParents(r.policy) {
		parents = append(parents, fsplan.Point{Path: dir, Outer: rules.Writable, Setup: fsplan.SetupReserve})
	}
	if _, err := lease.Hold(parents, true); err != nil {
		return "", err
	}
	environ.LinkConfig(r.policy, r.environ())
	return os.MkdirTemp(fspath.RealPath(r.policy.Places.State), "files-")
}

// checkPublished refuses a port that is taken. The command shares the host's
// loopback, so publishing that one would open somebody else's server to it.
func (r *run) checkPublished() error {
	for _, port := range r.Publish {
		if port == 0 || slices.Contains(r.gateway.Forwards(), loopback(port)) {
			return fmt.Errorf("cannot publish port %d: inside the sandbox it leads back to the host", port)
		}
		// Listening on one address succeeds here even while a server has them all.
		for _, addr := range []string{loopback(port).String(), fmt.Sprint(":", port)} {
			l, err := net.Listen("tcp", addr)
			if err != nil {
				return fmt.Errorf("cannot publish port %d: %w", port, err)
			}
			l.Close()
		}
	}
	return nil
}

// command returns what to run, and puts the files that it needs in dir. With
// no mounts a masked file cannot be shown as a copy, so it stays hidden.
func (r *run) command(port uint16, dir string) (seatbelt.Command, error) {
	shown, err := r.disguise(dir)
	if err != nil {
		return seatbelt.Command{}, err
	}
	env, files := r.environment(port), map[string]string{}
	maps.Copy(files, shown.files)
	if r.gateway.Open() && r.policy.Network.HTTPProxyPort == 0 {
		const agent = "proxy-token.jar"
		files[agent] = javaagent.Jar
		env = environ.WithJavaOptions(env, "-javaagent:"+filepath.Join(dir, agent), "-Djdk.http.auth.tunneling.disabledSchemes=")
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o400))
	}
	return seatbelt.Command{Args: shown.args(r.Args), Env: shown.env(env), Dir: r.policy.Places.Dir}, err
}

// environment leads every client that can be led to the proxy, with its token.
func (r *run) environment(port uint16) profile.Environ {
	network := &r.policy.Network
	way := func(scheme string, own uint16) *url.URL {
		if own != 0 {
			return &url.URL{Scheme: scheme, Host: loopback(own).String()}
		}
		return &url.URL{Scheme: scheme, User: url.UserPassword("sbx", r.gateway.Token), Host: loopback(port).String()}
	}
	proxies := environ.Proxies{HTTP: way("http", network.HTTPProxyPort), SOCKS: way("socks5h", network.SOCKSProxyPort), OwnSOCKS: network.SOCKSProxyPort != 0}
	env := environ.WithoutRedirect(environ.For(r.policy, r.environ(), proxies), proxies)
	// Seatbelt's "localhost" does not match ::ffff:127.0.0.1.
	env = environ.WithJavaOptions(env, "-Djava.net.preferIPv4Stack=true")
	if r.LiveNetwork && !r.policy.Isolation.LocalBinding {
		env = env.Without("NO_PROXY", "no_proxy") // only the proxy can follow a change to the local ports
	}
	if network.HTTPProxyPort != 0 {
		return env
	}
	// git would first try without the token.
	return environ.WithGitConfig(env, "http.proxyAuthMethod", "basic").With(proxies.HTTP.User.String()+"@"+proxies.HTTP.Host, "RSYNC_PROXY")
}

// There is nothing to start before the profile is known.
type headStart = *noHeadStart

type noHeadStart struct{}

func (*noHeadStart) Close() {}

func prepare(profile.Environ) headStart { return nil }

// Go's runtime is left as it is, since no tuning has been measured on macOS.

func useOneProcessor() (undo func()) { return func() {} }

func calmTimers() {}
