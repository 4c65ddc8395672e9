// Package inspect terminates TLS, and carries the HTTP inside it:
//
//	Host check -> request rules -> real values in -> verified TLS -> real values out
package inspect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"sbx/internal/secrets"
	"sbx/netproxy"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// maxRemembered bounds the certificates and the connection pools that are kept.
const maxRemembered = 1024

// Options are the parts of an Inspector that its caller supplies.
type Options struct {
	Policy *profile.Policy
	// Env is the environment outside, which may name further roots.
	Env   profile.Environ
	Vault *secrets.Vault
	Proxy *netproxy.Proxy
	// Judge rules on a request, and reports its own refusals. It may block until ctx is done.
	Judge  func(ctx context.Context, protocol netproxy.Protocol, req profile.Request) netproxy.Verdict
	Notify func(profile.Notice)
}

// An Inspector serves the connections that a Proxy intercepts.
type Inspector struct {
	Options
	// prepared makes or loads the CA at its first call.
	prepared func() (*certificates, error)

	mu         sync.Mutex
	configs    map[hostport.Host]*tls.Config
	transports map[destination]*netproxy.Transport
	distrusted sync.Once
	// terminated counts the open TLS connections.
	terminated atomic.Int64
}

// A destination is all that two requests must share to share a connection.
type destination struct {
	target         hostport.Target
	secure, single bool
}

// certificates are all that terminating TLS needs.
type certificates struct {
	authority *authority
	roots     func() *x509.CertPool
	files     map[string]string
}

// New does no costly work: that is left until [Inspector.Files] or a connection needs it.
func New(options Options) *Inspector {
	if !options.Vault.IsEmpty() {
		silenceTransports()
	}
	return &Inspector{
		Options: options, configs: map[hostport.Host]*tls.Config{}, transports: map[destination]*netproxy.Transport{},
		prepared: sync.OnceValues(options.prepare),
	}
}

// Files make the command trust the Inspector, as well as all that the host trusts.
func (in *Inspector) Files() (map[string]string, error) {
	c, err := in.prepared()
	if err != nil {
		return nil, err
	}
	return c.files, nil
}

func (options Options) prepare() (*certificates, error) {
	authority, err := newAuthority(options.Policy.Network.TLSTerminate)
	if err != nil {
		return nil, err
	}
	trusted, err := hostRoots(options.Policy, options.Env)
	if err != nil {
		return nil, err
	}
	inside := slices.Clone(trusted)
	for _, der := range authority.chain {
		inside = append(inside, string(der))
	}
	downloads := options.Policy.OnlyDownloads()
	forJava := downloads == nil || len(options.Policy.LoginSites()) > 0 || slices.ContainsFunc(downloads, func(r profile.RequestRule) bool { return r.TrustedBy == profile.GradleOptions })
	files, err := inside.files(forJava)
	return &certificates{authority, sync.OnceValue(trusted.pool), files}, err
}

// Wants reports whether masks or the settings for every host call for the inspection of connections to t.
func (in *Inspector) Wants(t hostport.Target) bool {
	settings := in.Policy.Network.TLSTerminate
	if settings.Excludes(t) {
		return false
	}
	if in.Policy.Network.Exchanges.ReadsAll() {
		return true
	}
	// A forwarded port does not show by which name the client reached it.
	return settings != nil && !settings.OnlyWhereNeeded || in.Vault.SignsIn(t) ||
		in.Vault.Serves(t.Host) || t.Host.IsSelf() && slices.ContainsFunc(hostport.Self(), in.Vault.Serves)
}

// Serve serves c until it ends or ctx is done.
func (in *Inspector) Serve(ctx context.Context, c netproxy.Intercepted) {
	run := ctx
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watched := &watchedConn{Conn: c.Conn, closed: cancel}
	var conn net.Conn = watched
	if c.Handshake {
		defer in.terminated.Add(-1)
		if open, most := in.terminated.Add(1), in.Policy.Network.Exchanges.MaxTunnels; most > 0 && open > int64(most) {
			in.Notify(profile.Notice{Text: fmt.Sprintf("closed a connection to %v: tlsTerminate.maxTunnels allows %d at once", c.Target, most)})
			return
		}
		secure, err := in.handshake(ctx, conn, c.Target)
		if err != nil {
			return
		}
		conn = secure
		watched.readOn.Store(secure.ConnectionState().NegotiatedProtocol == "h2")
	}
	var serving handlers
	var greeted atomic.Bool
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if serving.begin() {
				defer serving.end()
				in.serveRequest(run, w, r, c)
			}
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			// HTTP/2 turns active once for its preface, and then with a first open stream.
			if state == http.StateActive && watched.readOn.Load() && greeted.Swap(true) {
				serving.expect()
			}
		},
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: netproxy.DefaultHandshakeTimeout, MaxHeaderBytes: netproxy.MaxHeaderBytes,
		DisableGeneralOptionsHandler: true, ErrorLog: log.New(io.Discard, "", 0),
	}
	server.SetKeepAlivesEnabled(!c.Single)
	_ = server.Serve(&soleListener{conn: conn, addr: conn.LocalAddr(), done: ctx.Done()}) // it ends when the listener does
	serving.close()
}

func (in *Inspector) handshake(ctx context.Context, conn net.Conn, t hostport.Target) (*tls.Conn, error) {
	config, err := remember(&in.mu, in.configs, t.Host, func() (*tls.Config, error) {
		made, err := in.prepared()
		if err != nil {
			return nil, err
		}
		cert, err := made.authority.issue(t.Host)
		return &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"h2", "http/1.1"}}, err
	})
	server := tls.Server(conn, config)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(in.Policy.Network.Exchanges.HandshakeTimeout, netproxy.DefaultHandshakeTimeout))
		defer cancel()
		err = server.HandshakeContext(ctx)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) {
		in.distrusted.Do(func() {
			hint := "if it pins certificates or does not speak HTTP, list the host in tlsTerminate.excludeDomains"
			if in.Vault.SignsIn(t) {
				hint = "a masked token goes there. Start the client again if it is older than the host's entry; " + hint
			} else if in.Policy.OnlyDownloads() != nil {
				hint = "a preset opens only its own tool's downloads there; allow the whole host with --allow-host " + t.Host.String()
			}
			in.Notify(profile.Notice{Text: fmt.Sprintf("a client gave up on the inspected connection to %v: %v", t, err), Hint: hint})
		})
	}
	return server, err
}

func (in *Inspector) transport(c netproxy.Intercepted) (*netproxy.Transport, error) {
	var roots *x509.CertPool
	if c.Secure {
		made, err := in.prepared()
		if err != nil {
			return nil, err
		}
		roots = made.roots()
	}
	return remember(&in.mu, in.transports, destination{c.Target, c.Secure, c.Single}, func() (*netproxy.Transport, error) {
		return in.Proxy.NewTransport(c, roots)
	})
}

// remember returns the value that cache holds for key, or makes one.
func remember[K comparable, V any](mu *sync.Mutex, cache map[K]V, key K, create func() (V, error)) (V, error) {
	mu.Lock()
	defer mu.Unlock()
	if value, ok := cache[key]; ok {
		return value, nil
	}
	if len(cache) == maxRemembered {
		clear(cache)
	}
	value, err := create()
	if err == nil {
		cache[key] = value
	}
	return value, err
}

// A watchedConn says when net/http has finished with it.
type watchedConn struct {
	net.Conn
	closed func()
	// readOn hides failed writes. HTTP/2 would drop the requests that a client sent before it left.
	readOn atomic.Bool
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if c.readOn.Load() {
		return lossy{c.Conn}.Write(p) // reading finds out that it has left
	}
	return c.Conn.Write(p)
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// CloseWrite lets a last response arrive before the reset that unread input brings.
func (c *watchedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

// A soleListener hands one connection to an http.Server, and ends when that is done.
type soleListener struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *soleListener) Addr() net.Addr { return l.addr }
func (l *soleListener) Close() error   { return nil }
