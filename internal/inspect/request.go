package inspect

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"sbx/internal/secrets"
	"sbx/netproxy"
	"sbx/profile"
)

// An exchange is one request and its response.
type exchange struct {
	*Inspector
	conn netproxy.Intercepted
	w    http.ResponseWriter
	req  *http.Request

	inject, scrub secrets.Replacer
	// wanted is the range that the client asked for, where a wider one is fetched.
	wanted *byteRange
	// uploading is set until the request's body has been read to its end, and uploaded from then on.
	uploading, uploaded atomic.Bool
}

func (in *Inspector) serveRequest(run context.Context, w http.ResponseWriter, req *http.Request, c netproxy.Intercepted) {
	x := &exchange{Inspector: in, conn: c, w: w, req: req}
	if req.ProtoMajor == 1 {
		c.Sending()
		defer func() {
			if req.ContentLength != 0 && !x.uploaded.Load() {
				c.Sent() // net/http lingers over a body that nobody wanted
			}
		}()
	}
	named, same := in.Proxy.Named(c, req.Host)
	if !same {
		in.Proxy.Fail(w, c, x.refusal(fmt.Sprintf("the request names another host, %.256q", req.Host), ""))
		return
	}
	x.conn.Target = named
	if req.Method == http.MethodConnect || req.URL.Opaque != "" {
		in.Proxy.Fail(w, c, x.refusal("an inspected connection carries only requests for a path", ""))
		return
	}
	if v := in.Judge(req.Context(), c.Protocol, x.describe()); !v.Allowed {
		netproxy.WriteError(w, netproxy.Refusal(named, v))
		return
	}
	if err := x.forward(run); err != nil {
		if cause, ok := errors.AsType[*profile.Error](err); ok {
			err = x.refusal(cause.Error(), cause.Hint)
		}
		x.closeIfUploading()
		in.Proxy.Fail(w, c, err)
	}
}

func (x *exchange) refusal(reason, hint string) error {
	return netproxy.Refusal(x.conn.Target, netproxy.Verdict{Reason: reason, Hint: hint})
}

// describe gives the path exactly as it will be sent on.
func (x *exchange) describe() profile.Request {
	req := x.req
	reads := (req.Method == http.MethodGet || req.Method == http.MethodHead) && req.ContentLength == 0 && !isWebSocket(req.Header)
	// Many servers let these replace the method.
	overridden := false
	for name := range req.Header {
		overridden = overridden || slices.Contains([]string{"x-http-method-override", "x-http-method", "x-method-override", "x-method"}, profile.FoldHeader(name))
	}
	path, _, _ := strings.Cut(x.url().RequestURI(), "?")
	return profile.Request{Target: x.conn.Target, Method: req.Method, Path: path, Write: !reads || overridden}
}

func (x *exchange) url() *url.URL {
	u := *x.req.URL
	u.Scheme, u.Host, u.User = "http", x.conn.Target.String(), nil
	if x.conn.Secure {
		u.Scheme = "https"
	}
	return &u
}

// forward returns an error only while the client can still be told of it.
func (x *exchange) forward(run context.Context) error {
	transport, err := x.transport(x.conn)
	if err != nil {
		return err
	}
	renewal, err := x.takeRenewal()
	if err != nil {
		return err
	}
	out, err := x.outgoing(run)
	if err != nil {
		return err
	}
	// A server may answer while the body is still on its way.
	controller := http.NewResponseController(x.w)
	_ = controller.EnableFullDuplex() // HTTP/2 always is
	defer func() {
		if x.uploading.Load() {
			_ = controller.SetReadDeadline(time.Now()) // the transport's read must end with the handler
		}
	}()
	var sending delivery
	out, done := sending.follow(run, out)
	defer done()
	resp, err := transport.RoundTrip(out)
	if err != nil {
		if sending.written.Load() == nil {
			x.Proxy.FailUnsent(x.conn, err)
		}
		return err
	}
	sending.answered.Store(true)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized {
		x.Vault.Rejected(x.req.Header, x.conn.Target)
	}
	if renewal != nil {
		return x.respondRenewed(renewal, resp)
	} else if resp.StatusCode == http.StatusSwitchingProtocols {
		return x.relayWebSocket(run, resp, *sending.conn.Load())
	}
	return x.respond(resp)
}

// closeIfUploading keeps the rest of a body from being read as the next request.
func (x *exchange) closeIfUploading() {
	if x.uploading.Load() && x.req.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

func (x *exchange) outgoing(run context.Context) (*http.Request, error) {
	req, host := x.req, x.conn.Target.Host
	out := (&http.Request{
		Method: req.Method, URL: x.url(), Host: req.Host, Header: endToEnd(req.Header), ContentLength: req.ContentLength, Trailer: req.Trailer,
	}).WithContext(req.Context())
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http adds its own
	}
	if httpguts.HeaderValuesContainsToken(req.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	// Any other upgrade would carry requests that nobody sees.
	if isWebSocket(req.Header) {
		setUpgrade(out.Header)
	}

	var signature *secrets.Signature
	var err error
	injects := x.conn.Secure || x.Policy.Credentials.PlaintextInject
	if injects || x.Vault.SignsInPlainly(x.conn.Target) {
		if signature, err = x.Vault.AWSSignature(out, host); err != nil {
			return nil, err
		}
	}
	if injects {
		x.inject = x.Vault.Injector(host)
	}
	if x.scrub, err = x.Vault.SignIn(run, out.Header, x.conn.Target, x.conn.Secure); err != nil {
		return nil, err
	}
	if !x.scrub.IsEmpty() {
		x.askForScrubbable(out.Header)
	}
	x.injectHeaders(out.Header)
	if req.ContentLength != 0 {
		x.uploading.Store(true)
		var body io.Reader = upload{x}
		// A swap would break a checksum.
		if signature == nil && req.Header["Content-Encoding"] == nil {
			body = replacing(x.inject, body, req.Header)
		}
		out.Body = io.NopCloser(body)
	}
	if signature != nil {
		return out, signature.Sign(out)
	}
	return out, nil
}

// An upload is the request's body.
type upload struct{ *exchange }

func (u upload) Read(p []byte) (int, error) {
	n, err := u.req.Body.Read(p)
	if errors.Is(err, io.EOF) {
		u.uploading.Store(false)
		u.uploaded.Store(true)
	}
	return n, err
}

func (x *exchange) injectHeaders(h http.Header) {
	if x.inject.IsEmpty() {
		return
	}
	for _, values := range h {
		for i, value := range values {
			values[i] = x.inject.Replace(value)
		}
	}
	for i, value := range h["Authorization"] {
		scheme, _, _ := strings.Cut(value, " ")
		login, sent := secrets.BasicLogin(value)
		if real := x.inject.Replace(login); real != login {
			encoded := base64.StdEncoding.EncodeToString([]byte(real))
			h["Authorization"][i] = scheme + " " + encoded
			x.scrub = x.scrub.And(encoded, sent)
		}
	}
}

// endToEnd returns a copy of h without the fields that stop at a proxy (RFC 9110, section 7.6.1).
func endToEnd(h http.Header) http.Header {
	kept := h.Clone()
	for _, options := range h["Connection"] {
		for name := range strings.SplitSeq(options, ",") {
			kept.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		delete(kept, name)
	}
	return kept
}
