package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

func needNetwork(t testing.TB) {
	t.Helper()
	if !isolated {
		skip(t, "the tests have no network of their own here")
	}
}

// listen listens on a free port of host, which is a name or address of the tests' network.
func listen(t testing.TB, host string) (l net.Listener, port string) {
	t.Helper()
	if host != "127.0.0.1" {
		needNetwork(t)
	}
	l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l, strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// serveTCP calls handle for each connection, and closes it afterwards.
func serveTCP(t testing.TB, host string, handle func(net.Conn)) (port string) {
	l, port := listen(t, host)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return port
}

// A site is a web server. With no handler it answers "hello from HOST".
type site struct {
	url, port string
	requests  atomic.Int64
}

func serve(t testing.TB, host string, config *tls.Config, handler http.Handler) *site {
	l, port := listen(t, host)
	s := &site{url: "http://" + net.JoinHostPort(host, port), port: port}
	server := &http.Server{TLSConfig: config, ErrorLog: quietLog, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if handler == nil {
			fmt.Fprintln(w, "hello from", host)
		} else {
			handler.ServeHTTP(w, r)
		}
	})}
	t.Cleanup(func() { server.Close() })
	if config == nil {
		go server.Serve(l) //nolint:errcheck // it ends with the test
	} else {
		s.url = "https" + s.url[len("http"):]
		go server.ServeTLS(l, "", "") //nolint:errcheck // it ends with the test
	}
	return s
}

func serveHTTP(t testing.TB, host string, handler http.Handler) *site {
	return serve(t, host, nil, handler)
}

// serveHTTPS also makes the world's tools trust the server, by ~/ca.pem.
func (w *world) serveHTTPS(host string, handler http.Handler) *site {
	if w.tls == nil {
		cert, certPEM := newCertificate(w.t)
		w.tls = &tls.Config{Certificates: []tls.Certificate{cert}}
		path := w.write("~/ca.pem", certPEM)
		for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
			w.env = append(w.env, name+"="+path)
		}
	}
	return serve(w.t, host, w.tls.Clone(), handler)
}

// newCertificate returns one that is its own authority, for every name of the tests' network.
func newCertificate(t testing.TB) (tls.Certificate, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "tests"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"localhost", "allowed.test", "sub.allowed.test", "other.test", "private.test", "v6.test",
			"proxy.golang.org", "storage.googleapis.com", "services.gradle.org", "github.com", "release-assets.githubusercontent.com",
			"api.anthropic.com", "api.openai.com", "chatgpt.com", "oauth2.googleapis.com", "cloudcode-pa.googleapis.com", "openrouter.ai", "models.opencode.ai"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(192, 0, 2, 10)},
		IsCA:        true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

var quietLog = log.New(io.Discard, "", 0)
