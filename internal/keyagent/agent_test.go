package keyagent_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"os"
	"testing"
	_ "unsafe" // for go:linkname

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"sbx/internal/keyagent"
	"sbx/internal/report"
	"sbx/profile"
)

// No option moves the managed settings, and a test must not read the machine's.
//
//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func init() { managedDir = "$HOME/managed" }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) (ssh.Signer, []byte) {
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	return signer, pem.EncodeToMemory(block)
}

// serve starts a filter for a user who may log in to named.test, and returns a way to connect to it.
func serve(t *testing.T, userKey []byte, knownHosts string) func() net.Conn {
	home, err := os.MkdirTemp("/tmp", "agent") // short enough for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	must(t, os.Mkdir(home+"/.ssh", 0o700))
	must(t, os.WriteFile(home+"/.ssh/id_ed25519", userKey, 0o600))
	must(t, os.WriteFile(home+"/.ssh/known_hosts", []byte(knownHosts), 0o600))
	env := profile.Environ{"HOME=" + home, "PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"}
	policy, err := profile.Load(profile.Options{Env: env, Dir: t.TempDir(), Settings: `{"sandbox": {"credentials": {"sshHosts": ["named.test"]}}}`})
	must(t, err)
	l, err := net.Listen("unix", home+"/socket")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go keyagent.Serve(l, func() *keyagent.Agent { return keyagent.New(policy, env) }, func(report.Event) {})
	return func() net.Conn {
		conn, err := net.Dial("unix", home+"/socket")
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
}

// The integration tests use the real ssh. These are the requests that it never makes.
func TestALoginIsSignedOnlyForTheProvenSession(t *testing.T) {
	user, userFile := newKey(t)
	named, _ := newKey(t)
	other, _ := newKey(t)
	dial := serve(t, userFile, knownhosts.Line([]string{"named.test"}, named.PublicKey())+"\n"+knownhosts.Line([]string{"other.test"}, other.PublicKey()))
	const hostBound = "publickey-hostbound-v00@openssh.com"
	for name, c := range map[string]struct {
		// claimed is the host key that the client shows, and prover the one that has signed the session's ID.
		claimed, prover, boundTo ssh.Signer
		session, method          string
		want                     bool
	}{
		"plain":               {named, named, nil, "id", "publickey", true},
		"host-bound":          {named, named, named, "id", hostBound, true},
		"no proof":            {nil, nil, nil, "id", "publickey", false},
		"another's proof":     {named, other, nil, "id", "publickey", false},
		"an unnamed host":     {other, other, nil, "id", "publickey", false},
		"another session":     {named, named, nil, "other id", "publickey", false},
		"bound to other host": {named, named, other, "id", hostBound, false},
		"another method":      {named, named, nil, "id", "hostbased", false},
	} {
		client := agent.NewClient(dial())
		if c.claimed != nil {
			proof, err := c.prover.Sign(nil, []byte("id"))
			must(t, err)
			_, _ = client.Extension("session-bind@openssh.com", ssh.Marshal(struct { // a refusal shows below
				HostKey, Session, Proof []byte
				Forwarding              bool
			}{c.claimed.PublicKey().Marshal(), []byte("id"), ssh.Marshal(proof), false}))
		}
		data := ssh.Marshal(struct {
			Session               string
			Message               uint8
			User, Service, Method string
			Signed                bool
			Algorithm             string
			Key                   []byte
		}{c.session, 50, "me", "ssh-connection", c.method, true, ssh.KeyAlgoED25519, user.PublicKey().Marshal()})
		if c.boundTo != nil {
			data = append(data, ssh.Marshal(struct{ Key []byte }{c.boundTo.PublicKey().Marshal()})...)
		}
		signature, err := client.Sign(user.PublicKey(), data)
		if signed := err == nil && user.PublicKey().Verify(data, signature) == nil; signed != c.want {
			t.Errorf("%s: signed is %t (%v)", name, signed, err)
		}
	}
}

func TestMalformedRequests(t *testing.T) {
	_, userFile := newKey(t)
	dial := serve(t, userFile, "")
	const failure = "\x00\x00\x00\x01\x05"
	for request, want := range map[string]string{
		"\x00\x00\x00\x00": "", "\xff\xff\xff\xff": "", "\x00\x00\x00\x09\x0d": "",
		"\x00\x00\x00\x01\x0d": failure, "\x00\x00\x00\x02\x1b\x01": failure, "\x00\x00\x00\x01\xf0": failure,
	} {
		conn := dial()
		_, err := io.WriteString(conn, request)
		must(t, err)
		must(t, conn.(*net.UnixConn).CloseWrite())
		if got, _ := io.ReadAll(conn); string(got) != want {
			t.Errorf("%q: got %q, want %q", request, got, want)
		}
	}
	if keys, err := agent.NewClient(dial()).List(); len(keys) != 1 {
		t.Errorf("afterwards it lists %v: %v", keys, err)
	}
}
