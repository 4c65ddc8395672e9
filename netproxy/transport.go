package netproxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"sbx/netproxy/hostport"
)

const (
	maxIdleConns    = 32
	idleConnTimeout = 90 * time.Second
)

// A Transport carries intercepted requests to one allowed target, whatever
// their URLs say, by the route that a tunnel would take. It reuses connections.
type Transport struct {
	http   http.Transport
	target hostport.Target
	// hasPassword is set if requests go to a parent, in the clear and with its password.
	hasPassword bool
}

// A reachError is a failure to connect, whose text the server had no say in.
type reachError struct{ error }

func (e reachError) Unwrap() error { return e.error }

// NewTransport returns the Transport for connections like c. roots verify the server.
func (p *Proxy) NewTransport(c Intercepted, roots *x509.CertPool) (*Transport, error) {
	plain := !c.Secure && (c.Single || p.parentTakesRequests(c.Target))
	t := &Transport{target: c.Target}
	t.http = http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return p.reach(c.Target, plain) },
		TLSClientConfig: &tls.Config{ServerName: c.Target.Host.String(), RootCAs: roots}, TLSHandshakeTimeout: DialTimeout,
		ForceAttemptHTTP2: true, DisableCompression: true, ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleConnTimeout,
	}
	if !plain {
		return t, nil
	}
	r, err := p.chain(c.Target, plain)
	if r.asRequests() {
		t.http.Proxy, t.hasPassword = http.ProxyURL(&url.URL{Scheme: "http", Host: "parent", User: r.user()}), r.user() != nil
	}
	return t, err
}

// reach dials for a Transport, which goes on dialling after its request has gone. Close waits for it.
func (p *Proxy) reach(t hostport.Target, plain bool) (net.Conn, error) {
	var server *upstream
	err := p.serve(func() error { return nil }, func() error {
		r, err := p.findRoute(t, plain)
		if err == nil {
			server, err = p.dial(r)
		}
		return err
	})
	if server == nil {
		return nil, reachError{cmp.Or(err, net.ErrClosed)}
	}
	return server, nil
}

// RoundTrip sends req. Its errors never quote the request or the response.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.http.RoundTrip(req)
	if reach, ok := errors.AsType[reachError](err); ok {
		return nil, reach.error
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, Refusal(t.target, Verdict{
			Reason: "its certificate does not verify: " + bad.Err.Error(), Hint: "to trust its CA, add that to tlsTerminate.extraCaCertPaths",
		})
	}
	if err != nil {
		return nil, fmt.Errorf("no valid response from %s", t.target)
	}
	if t.hasPassword && isParentError(resp.StatusCode, resp.Header.Get(squidErrorHeader)) {
		_ = resp.Body.Close()
		return nil, parentRefused(resp.StatusCode)
	}
	return resp, nil
}

// Fail answers an intercepted request with err, and reports err if it is a refusal.
func (p *Proxy) Fail(w http.ResponseWriter, c Intercepted, err error) {
	c.session.report(err)
	WriteError(w, err)
}

// FailUnsent is told of a request that err kept from the server. It reports the
// loss if the client is no longer there to be answered.
func (p *Proxy) FailUnsent(c Intercepted, err error) {
	if asRefusal(err) == nil && p.clientLeft(c.session.client) {
		p.undelivered(c.Target.String(), err)
	}
}
