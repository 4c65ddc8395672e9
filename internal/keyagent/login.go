package keyagent

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"sbx/internal/git"
	"sbx/internal/report"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// A server is the far end of one SSH session.
//
// A log-in's signature covers the session's ID and is good for no other session. The server signs
// that ID with its host key, which went into the ID. So a client cannot pass off one server as another.
type server struct {
	binding
	// name is for messages, and entries are the settings that name it.
	name    string
	entries []profile.SSHHost
}

// bind takes note of the server whose proof the client shows.
func (c *client) bind(contents []byte) bool {
	var b binding
	var signature ssh.Signature
	if ssh.Unmarshal(contents, &b) != nil || ssh.Unmarshal(b.Signature, &signature) != nil {
		return false
	}
	key, err := ssh.ParsePublicKey(b.HostKey)
	if err != nil || key.Verify(b.SessionID, &signature) != nil {
		return false
	}
	if c.forwarded = b.Forwarding || c.server != nil; c.forwarded {
		return true
	}
	c.server = &server{binding: b}
	for _, entry := range c.policy.Credentials.SSHHosts {
		if c.isKeyOf(entry.Target, key) {
			c.server.name, c.server.entries = entryFor(entry.Target), append(c.server.entries, entry)
		}
	}
	if c.server.name == "" {
		c.server.name = c.nameOf(key)
		return true
	}
	for _, upstream := range c.loginAgents() {
		_, _ = upstream.Extension(bindExtension, contents) // for keys from "ssh-add -h"; not every agent knows it
	}
	return true
}

// isLogin reports whether data asks to log in to s, which may be nil.
func (s *server) isLogin(data loginData) bool {
	if s == nil || !bytes.Equal(data.SessionID, s.SessionID) || data.Message != msgUserAuthRequest || data.Service != "ssh-connection" || !data.Signed {
		return false
	}
	return data.Method == "publickey" && len(data.HostKey) == 0 ||
		data.Method == "publickey-hostbound-v00@openssh.com" && bytes.Equal(data.HostKey, ssh.Marshal(struct{ Key []byte }{s.HostKey}))
}

func (s *server) check(user string) profile.Decision {
	for _, entry := range s.entries {
		if entry.User == "" || entry.User == user {
			return allowed(entry.Rule)
		}
	}
	return refused(unlisted, "add "+user+"@"+s.name+" to "+profile.SettingSSHHosts+" in your user settings")
}

const (
	unlisted = "not in " + profile.SettingSSHHosts
	unnamed  = "the host with the key "
)

func (c *client) loginAgents() []agent.ExtendedAgent {
	return c.ring.dial(c.ctx, append([]string{c.upstream}, c.trusted(slices.Clone(c.ssh.IdentityAgents))...)...)
}

// loginKeys returns all the keys that ssh could log in with outside.
func (c *client) loginKeys() []heldKey {
	files := append(slices.Clip(c.ssh.IdentityFiles), c.sshFile("id_rsa"), c.sshFile("id_ecdsa"), c.sshFile("id_ed25519"))
	return keysOf(append(c.loginAgents(), loadFiles(c.trusted(files)...))...)
}

// refuseServer reports a server that no entry names.
func (c *client) refuseServer() {
	hint := "add " + c.server.name + " to " + profile.SettingSSHHosts + " in your user settings"
	if strings.HasPrefix(c.server.name, unnamed) {
		hint = "add the host to " + profile.SettingSSHHosts + " in your user settings, and connect once outside the sandbox, so that known_hosts has its key"
	}
	c.decide(report.Login, c.server.name, refused(unlisted, hint))
}

// trusted leaves out the files that a command could have written.
func (a *Agent) trusted(paths []string) []string {
	return slices.DeleteFunc(paths, a.policy.Tamperable)
}

func (a *Agent) knownHostsFiles() []string {
	return a.trusted(append(slices.Clone(a.ssh.KnownHosts), a.sshFile("known_hosts"), a.sshFile("known_hosts2"), "/etc/ssh/ssh_known_hosts"))
}

// isKeyOf reports whether the user's known_hosts vouch for key as t's. ssh-keygen finds
// the lines, since Go's reader gives up on a whole file at one line that it does not know.
func (c *client) isKeyOf(t hostport.Target, key ssh.PublicKey) bool {
	host := cmp.Or(t.Host.Name(), t.Host.Addr().String())
	name := host
	if t.Port != 22 {
		name = "[" + host + "]" + t.String()[strings.LastIndexByte(t.String(), ':'):]
	}
	plain, authority := key.Marshal(), []byte(nil)
	if cert, ok := key.(*ssh.Certificate); ok {
		if plain = cert.Key.Marshal(); cert.CertType == ssh.HostCert && new(ssh.CertChecker).CheckCert(host, cert) == nil {
			authority = cert.SignatureKey.Marshal()
		}
	}
	known := false
	for _, file := range c.knownHostsFiles() {
		cmd, err := c.command(c.ctx, "ssh-keygen", "-F", name, "-f", file)
		if err != nil {
			return false
		}
		lines, _ := cmd.Output() // it fails if it finds none
		for line := range bytes.Lines(lines) {
			marker, _, listed, _, _, err := ssh.ParseKnownHosts(line)
			if err != nil {
				continue
			}
			isPlain, isAuthority := bytes.Equal(listed.Marshal(), plain), bytes.Equal(listed.Marshal(), authority)
			if marker == "revoked" && (isPlain || isAuthority) {
				return false
			}
			known = known || marker == "" && isPlain || marker == "cert-authority" && isAuthority
		}
	}
	return known
}

// nameOf returns a host that has key, or the key's fingerprint if known_hosts hides or lacks its name.
func (a *Agent) nameOf(key ssh.PublicKey) string {
	for _, file := range a.knownHostsFiles() {
		data, _ := git.ReadFile(file) // it may be absent
		for line := range bytes.Lines(data) {
			if _, hosts, listed, _, _, err := ssh.ParseKnownHosts(line); err == nil && bytes.Equal(listed.Marshal(), key.Marshal()) {
				if t, err := hostport.Parse(strings.NewReplacer("[", "", "]", "").Replace(hosts[0]), 22); err == nil {
					return entryFor(t)
				}
			}
		}
	}
	return unnamed + ssh.FingerprintSHA256(key)
}

func entryFor(t hostport.Target) string { return strings.TrimSuffix(t.String(), ":22") }
