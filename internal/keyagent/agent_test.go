package keyagent_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"os"
	"sync/atomic"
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

// A rig is a filter for a user who may log in to named.test.
type rig struct {
	t    *testing.T
	home string
	// policy is the one in force.
	policy atomic.Pointer[profile.Policy]
}

func (r *rig) env() profile.Environ {
	return profile.Environ{"HOME=" + r.home, "PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"}
}

// allow puts other settings in force, whose sshHosts have one entry.
func (r *rig) allow(host string) {
	policy, err := profile.Load(profile.Options{Env: r.env(), Dir: r.home + "/project", Settings: `{"sandbox": {"credentials": {"sshHosts": ["` + host + `"]}}}`})
	must(r.t, err)
	r.policy.Store(policy)
}

func (r *rig) dial() net.Conn {
	conn, err := net.Dial("unix", r.home+"/socket")
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func serve(t *testing.T, userKey []byte, knownHosts string) *rig {
	home, err := os.MkdirTemp("/tmp", "agent") // short enough for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	must(t, os.Mkdir(home+"/.ssh", 0o700))
	must(t, os.WriteFile(home+"/.ssh/id_ed25519", userKey, 0o600))
	must(t, os.WriteFile(home+"/.ssh/known_hosts", []byte(knownHosts), 0o600))
	must(t, os.Mkdir(home+"/project", 0o700))
	r := &rig{t: t, home: home}
	r.allow("named.test")
	l, err := net.Listen("unix", home+"/socket")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go keyagent.Serve(l, func() *keyagent.Agent { return keyagent.New(r.policy.Load(), r.env()) }, func(report.Event) {})
	return r
}

// bind shows the filter a host key, and prover's signature of the session "id".
func bind(t *testing.T, client agent.ExtendedAgent, claimed, prover ssh.Signer) {
	proof, err := prover.Sign(nil, []byte("id"))
	must(t, err)
	_, _ = client.Extension("session-bind@openssh.com", ssh.Marshal(struct { // a refusal shows in what is signed
		HostKey, Session, Proof []byte
		Forwarding              bool
	}{claimed.PublicKey().Marshal(), []byte("id"), ssh.Marshal(proof), false}))
}

func loginData(user ssh.Signer, session, method string) []byte {
	return ssh.Marshal(struct {
		Session               string
		Message               uint8
		User, Service, Method string
		Signed                bool
		Algorithm             string
		Key                   []byte
	}{session, 50, "me", "ssh-connection", method, true, ssh.KeyAlgoED25519, user.PublicKey().Marshal()})
}

func TestALoginIsRefusedOnceItsHostIsRemoved(t *testing.T) {
	user, userFile := newKey(t)
	named, _ := newKey(t)
	r := serve(t, userFile, knownhosts.Line([]string{"named.test"}, named.PublicKey()))
	for next, want := range map[string]bool{"named.test": true, "other.test": false, "git@named.test": false} {
		r.allow("named.test")
		client := agent.NewClient(r.dial())
		bind(t, client, named, named)
		r.allow(next)
		if _, err := client.Sign(user.PublicKey(), loginData(user, "id", "publickey")); (err == nil) != want {
			t.Errorf("with %s in place of the host: %v", next, err)
		}
	}
}

// A command could put a link there, and so have the filter talk to any socket of the host's.
func TestAnIdentityAgentInAWritablePlaceIsIgnored(t *testing.T) {
	r := serve(t, nil, "")
	for _, name := range []string{"safe", "project/tamperable"} {
		_, private, err := ed25519.GenerateKey(nil)
		must(t, err)
		ring := agent.NewKeyring()
		must(t, ring.Add(agent.AddedKey{PrivateKey: private, Comment: name}))
		l, err := net.Listen("unix", r.home+"/"+name)
		must(t, err)
		t.Cleanup(func() { l.Close() })
		go func() {
			if conn, err := l.Accept(); err == nil {
				_ = agent.ServeAgent(ring, conn) // until the filter hangs up
			}
		}()
	}
	must(t, os.WriteFile(r.home+"/.ssh/config", []byte("Host a\nIdentityAgent ~/project/tamperable\nHost b\nIdentityAgent ~/safe\n"), 0o600))
	if keys, err := agent.NewClient(r.dial()).List(); len(keys) != 1 || keys[0].Comment != "safe" {
		t.Errorf("it lists %v: %v", keys, err)
	}
}

// The integration tests use the real ssh. These are the requests that it never makes.
func TestALoginIsSignedOnlyForTheProvenSession(t *testing.T) {
	user, userFile := newKey(t)
	named, _ := newKey(t)
	other, _ := newKey(t)
	r := serve(t, userFile, knownhosts.Line([]string{"named.test"}, named.PublicKey())+"\n"+knownhosts.Line([]string{"other.test"}, other.PublicKey()))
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
		client := agent.NewClient(r.dial())
		if c.claimed != nil {
			bind(t, client, c.claimed, c.prover)
		}
		data := loginData(user, c.session, c.method)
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
	r := serve(t, userFile, "")
	const failure = "\x00\x00\x00\x01\x05"
	for request, want := range map[string]string{
		"\x00\x00\x00\x00": "", "\xff\xff\xff\xff": "", "\x00\x00\x00\x09\x0d": "",
		"\x00\x00\x00\x01\x0d": failure, "\x00\x00\x00\x02\x1b\x01": failure, "\x00\x00\x00\x01\xf0": failure,
	} {
		conn := r.dial()
		_, err := io.WriteString(conn, request)
		must(t, err)
		must(t, conn.(*net.UnixConn).CloseWrite())
		if got, _ := io.ReadAll(conn); string(got) != want {
			t.Errorf("%q: got %q, want %q", request, got, want)
		}
	}
	if keys, err := agent.NewClient(r.dial()).List(); len(keys) != 1 {
		t.Errorf("afterwards it lists %v: %v", keys, err)
	}
}
