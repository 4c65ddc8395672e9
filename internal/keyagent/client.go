package keyagent

import (
	"context"
	"net"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"sbx/internal/report"
	"sbx/profile"
)

// A client is one connection from the sandbox.
type client struct {
	*Agent
	ctx     context.Context
	observe func(report.Event)
	ring    keyring
	// server is the one that the client has proved it is talking to, or nil.
	server *server
	// forwarded is set if ssh has lent the connection to another machine, which gets nothing.
	forwarded bool
}

func converse(ctx context.Context, conn net.Conn, current func() *Agent, observe func(report.Event)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &client{ctx: ctx, observe: observe}
	for {
		request, err := readMessage(conn, maxRequest)
		if err != nil {
			return
		}
		c.Agent = current()
		reply := c.answer(request)
		if reply == nil {
			reply = []byte{msgFailure}
		}
		if writeMessage(conn, reply) != nil {
			return
		}
	}
}

// answer returns the reply to a request, or nil to refuse it.
func (c *client) answer(request []byte) []byte {
	var sign signRequest
	var extension extensionRequest
	switch {
	case c.forwarded:
		c.decide(report.Login, "from another machine", refused("sbx does not forward your keys", "reach the second host with ssh -J"))
	case request[0] == msgExtension && ssh.Unmarshal(request, &extension) == nil:
		if extension.Name == gpgExtension {
			return c.answerGPG(extension.Contents)
		} else if extension.Name == bindExtension && c.filtersSSH && c.bind(extension.Contents) {
			return []byte{msgSuccess}
		}
	case !c.filtersSSH:
	case request[0] == msgList:
		return c.list()
	case request[0] == msgSign && ssh.Unmarshal(request, &sign) == nil:
		return c.sign(sign)
	default:
		c.decide(report.Write, "$"+socketVariable, refused("a command cannot change your ssh-agent", "run ssh-add outside the sandbox, or start another ssh-agent inside"))
	}
	return nil
}

// list shows a client only the keys that it could use.
func (c *client) list() []byte {
	var reply listReply
	for _, k := range c.usableKeys() {
		reply.Count, reply.Keys = reply.Count+1, append(reply.Keys, ssh.Marshal(listedKey{k.Blob, k.Comment})...)
	}
	return ssh.Marshal(reply)
}

func (c *client) usableKeys() []heldKey {
	switch {
	case c.server != nil && len(c.server.entries) > 0:
		return c.loginKeys()
	case c.server != nil:
		if len(c.loginKeys()) > 0 {
			c.refuseServer()
		}
		return nil
	case len(c.policy.Credentials.SSHHosts) > 0: // which would show them all anyway
		return unique(append(c.gitKeys(), c.loginKeys()...))
	}
	keys := c.gitKeys()
	if len(c.signing().ssh) == 0 && len(keysOf(c.ring.dial(c.ctx, c.upstream)...)) > 0 {
		c.decide(report.ListKeys, "of your ssh-agent", refused(profile.SettingSSHHosts+" is empty", "name the hosts to log in to there, in your user settings"))
	}
	return keys
}

func (c *client) sign(request signRequest) []byte {
	var keys []heldKey
	var file fileData
	var login loginData
	switch {
	case ssh.Unmarshal(request.Data, &file) == nil && string(file.Magic[:]) == "SSHSIG":
		keys = c.gitKeys()
		if !c.decide(report.Sign, file.Namespace, c.checkFile(file, slices.ContainsFunc(keys, is(request.Key)))) {
			return nil
		}
	case ssh.Unmarshal(request.Data, &login) == nil && c.server.isLogin(login):
		c.server.entries = slices.DeleteFunc(c.server.entries, func(e profile.SSHHost) bool { // removed since the client bound
			return !slices.ContainsFunc(c.policy.Credentials.SSHHosts, func(now profile.SSHHost) bool { return now.User == e.User && now.Target == e.Target })
		})
		if !c.decide(report.Login, login.User+"@"+c.server.name, c.server.check(login.User)) {
			return nil
		}
		keys = c.loginKeys()
	default:
		c.decide(report.Sign, "other data", refused("neither git's nor a log-in to a proven host", "a log-in needs the ssh of OpenSSH 8.9 or later"))
		return nil
	}
	i := slices.IndexFunc(keys, is(request.Key))
	if i < 0 {
		return nil
	}
	signature, err := keys[i].holder.SignWithFlags(keys[i].Key, request.Data, agent.SignatureFlags(request.Flags))
	if err != nil {
		return nil // the user's agent has refused, and the client says so
	}
	return ssh.Marshal(signReply{ssh.Marshal(signature)})
}

// decide reports a decision, and returns whether it allows the use.
func (c *client) decide(op report.Op, target string, d profile.Decision) bool {
	c.observe(report.Event{Time: time.Now(), Op: op, Target: target, Decision: d})
	return d.Allowed()
}
