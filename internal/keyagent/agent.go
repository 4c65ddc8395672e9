// Package keyagent lets a sandboxed command use the user's keys without reading them.
//
// The command's $SSH_AUTH_SOCK leads to a filter, which runs outside the sandbox. The filter
// reads what it is asked to sign, and passes on two things only: git's signatures, with git's key,
// and log-ins to the hosts in the settings. It can also have gpg sign for git.
package keyagent

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"sbx/internal/fspath"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/internal/sshconfig"
	"sbx/profile"
)

const socketVariable = "SSH_AUTH_SOCK"

// An Agent is the filter as one policy and environment set it up.
type Agent struct {
	policy *profile.Policy
	// outside is the user's environment, with a $PATH that no command can add to.
	outside func() profile.Environ
	ssh     sshconfig.Config
	// upstream is the socket of the user's own agent, or "".
	upstream string
	// filtersSSH is set if the command's $SSH_AUTH_SOCK is to lead here.
	filtersSSH bool
	// gpgHome is the hidden directory of the user's GPG keys, if git may want them.
	gpgHome string
	files   map[string]string
	// signing asks git, which takes too long to do at every start.
	signing func() signing
}

// New returns the Agent for a sandbox. env is the environment outside.
func New(policy *profile.Policy, env profile.Environ) *Agent {
	a := &Agent{policy: policy, upstream: env.Get(socketVariable)}
	a.outside = sync.OnceValue(func() profile.Environ { return policy.SafePath(env) })
	a.signing = sync.OnceValue(a.askGit)
	secrets := &policy.Credentials
	_, err := os.Stat(a.sshFile(""))
	if err == nil {
		a.ssh = sshconfig.Read(policy.Places.Home, a.configAccess)
	}
	denied := slices.ContainsFunc(secrets.DenyEnv, func(r profile.Rule) bool { return r.Text == socketVariable })
	hasKeys := err == nil || a.upstream != "" || len(policy.GitSigning) > 0
	a.filtersSSH = hasKeys && !denied && !a.upstreamIsOpen()
	// Without the setting, sbx stands in for gpg only to say what is missing.
	if secrets.GPGSigning != nil || len(policy.GitSigning) > 0 && policy.GitSigning.Get("gpg.format") != "ssh" {
		a.gpgHome = hiddenGPGHome(policy, env)
	}
	a.files = a.makeFiles()
	return a
}

func (a *Agent) sshFile(name string) string { return filepath.Join(a.policy.Places.Home, ".ssh", name) }

// upstreamIsOpen reports whether the settings give the command the user's agent itself.
func (a *Agent) upstreamIsOpen() bool {
	if a.upstream == "" {
		return false
	}
	listed := slices.ContainsFunc(a.policy.Files.Sockets, func(p rules.Pattern) bool { return p.Covers(fspath.RealPath(a.upstream)) })
	return (listed || a.policy.Isolation.AllUnixSockets) && a.policy.CheckRead(a.upstream).Allowed()
}

// Listens reports whether the sandbox needs a socket for [Serve].
func (a *Agent) Listens() bool { return a.filtersSSH || a.gpgHome != "" }

// maxClients bounds the connections that are served at once. Others wait.
const maxClients = 64

// Serve answers the command until l is closed. It then hangs up on the clients, and ends the programs that it runs for them.
// Each request goes to the Agent that is current then, and observe is told of each use of a key.
func Serve(l net.Listener, current func() *Agent, observe func(report.Event)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	slots := make(chan struct{}, maxClients)
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			converse(ctx, conn, current, observe)
		}()
	}
}

func allowed(rule profile.Rule) profile.Decision {
	return profile.Decision{Verdict: profile.Allow, Rule: rule}
}

func refused(why, hint string) profile.Decision {
	return profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin(why, ""), Hint: hint}
}
