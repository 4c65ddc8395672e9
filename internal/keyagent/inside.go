package keyagent

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"sbx/internal/backend"
	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/sshconfig"
	"sbx/internal/text"
	"sbx/profile"
)

// Files returns, by name, the files that the command needs to find.
func (a *Agent) Files() map[string]string { return maps.Clone(a.files) }

// FitsIn reports whether a sandbox that was built for old has all that a needs.
func (a *Agent) FitsIn(old *Agent) bool {
	return maps.Equal(a.files, old.files) && (old.Listens() || !a.Listens())
}

func (a *Agent) makeFiles() map[string]string {
	files := map[string]string{}
	if a.gpgHome != "" {
		files[gpgScriptName] = gpgScript(a.gpgHome)
	}
	// ssh reads the user's file ahead of the system's, and the first value counts.
	if a.ssh.Text != "" && !a.policy.CheckRead(a.sshFile("config")).Allowed() {
		var system []byte
		if a.policy.CheckRead(sshconfig.SystemFile).Allowed() {
			system, _ = git.ReadFile(sshconfig.SystemFile) // it may be absent
		}
		files[sshconfig.CopyName] = a.ssh.Text + "Match all\n" + string(system)
	}
	return files
}

// configAccess keeps out of the copy what the user's own settings hide.
func (a *Agent) configAccess(path string) sshconfig.Access {
	switch d := a.policy.CheckRead(path); {
	case !d.Allowed() && (d.Rule.Key != rules.CredentialStore || d.Rule.Text != "~/.ssh" || a.hiddenBySettings(path)):
		return sshconfig.Omit
	case a.policy.Tamperable(path):
		return sshconfig.Refer
	}
	return sshconfig.Copy
}

// hiddenBySettings reports whether path would be hidden even without the defaults.
func (a *Agent) hiddenBySettings(path string) bool {
	set := a.policy.Files.Rules.Without(func(r *rules.FileRule) bool { return r.Scope == profile.ScopeBuiltin })
	return slices.ContainsFunc(fspath.Route(path), func(path string) bool { return !set.Read(path).Allowed() })
}

// Env completes the environment of a command, in a sandbox that has [Agent.Files] and, if it can, a listener for [Serve].
func (a *Agent) Env(env profile.Environ, layout backend.Layout) profile.Environ {
	dir := layout.Files
	if a.files[sshconfig.CopyName] != "" && !layout.ShowsSSHConfig && env.Get("GIT_SSH") == "" {
		if command := cmp.Or(env.Get("GIT_SSH_COMMAND"), "ssh"); !strings.Contains(command, " -F") {
			env = env.With(command+" -F "+text.Quote(filepath.Join(dir, sshconfig.CopyName)), "GIT_SSH_COMMAND")
		}
	}
	if layout.Agent == "" {
		return env
	}
	socket := layout.Agent
	if a.gpgHome != "" {
		env = environ.WithGitConfig(env.With(socket, gpgSocketVariable), "gpg.program", filepath.Join(dir, gpgScriptName))
	}
	if !a.filtersSSH {
		return env
	}
	// ssh-keygen needs the public half to ask for a signature. Where no file gives it that, git can.
	if slices.ContainsFunc(a.policy.GitSigning, a.lacksPublicHalf) {
		if keys := a.signing().ssh; len(keys) > 0 && keys[0].public != nil {
			env = environ.WithGitConfig(env, "user.signingkey", "key::"+strings.TrimSpace(string(ssh.MarshalAuthorizedKey(keys[0].public))))
		}
	}
	return env.Without("SSH_AGENT_PID").With(socket, socketVariable)
}

func (a *Agent) lacksPublicHalf(e git.Entry) bool {
	path := fspath.ExpandHome(e.Value, a.policy.Places.Home)
	return e.Name == "signingkey" && filepath.IsAbs(path) && !slices.ContainsFunc([]string{path, path + ".pub"}, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil && a.policy.CheckRead(path).Allowed()
	})
}
