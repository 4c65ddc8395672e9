package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// startSSHAgent starts the user's agent, with these keys of ~/.ssh, which it makes.
func (w *world) startSSHAgent(keys ...string) {
	need(w.t, "ssh-agent", "ssh-add", "ssh-keygen")
	must(w.t, w.command("ssh-agent", "-D", "-a", w.root+"/agent").Start())
	w.env = append(w.env, "SSH_AUTH_SOCK="+w.root+"/agent")
	eventually(w.t, "the agent listens", func() bool { return w.sh("ssh-add -l").code < 2 })
	for _, key := range keys {
		// With a passphrase on its file, only the agent can sign with it.
		w.makeSSHKey(key).sh("cd ~/.ssh; ssh-add -q " + key + "; ssh-keygen -qp -a 1 -N passphrase -f " + key).ok()
	}
}

// makeSSHKey makes a key in ~/.ssh whose type is the end of its name, and lets git verify with it.
func (w *world) makeSSHKey(name string) *world {
	kind := name[strings.LastIndexByte(name, '_')+1:]
	if kind == "rsa" {
		kind += " -b 2048"
	}
	w.sh(fmt.Sprintf(`mkdir -p ~/.ssh; cd ~/.ssh; ssh-keygen -qt %s -N '' -C %s -f %[2]s; echo "%[2]s $(cat %[2]s.pub)" >>allowed_signers`, kind, name)).ok()
	return w
}

func (w *world) signWithSSH(key string) {
	w.sh(`git config --global gpg.format ssh; git config --global commit.gpgsign true
		git config --global gpg.ssh.allowedSignersFile '~/.ssh/allowed_signers'; git config --global user.signingkey ` + key).ok()
}

const (
	signedCommit = "git commit -q --allow-empty -m signed"
	whoSigned    = "git log -1 --format='%G? %GS'"
)

// needAgentSocket ends a test on a host that has no Unix sockets, once it has seen that nothing is signed there.
func (w *world) needAgentSocket() bool {
	if !host.sockets {
		w.run(signedCommit + " -S").fails()
	}
	return host.sockets
}

func TestSigningWithSSH(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startSSHAgent("other_ed25519", "id_ed25519", "id_ecdsa", "id_rsa")
	if !w.needAgentSocket() {
		return
	}
	for key, name := range map[string]string{
		"~/.ssh/id_ed25519.pub": "id_ed25519", "'~/.ssh/id_rsa'": "id_rsa", `"key::$(cat ~/.ssh/id_ecdsa.pub)"`: "id_ecdsa",
	} {
		w.signWithSSH(key)
		w.sh(signedCommit + "; " + whoSigned).ok().out("G " + name)
		w.run(signedCommit + "; git tag -fsm signed v1; git tag -v v1; " + whoSigned).ok().out("G " + name).lacks("sbx:")
		w.sh(whoSigned).ok().out("G " + name)
		w.run("ssh-add -l").ok().out(name).lacks("other")
	}

	w.signWithSSH("~/.ssh/id_ed25519.pub")
	const sign = "echo text | ssh-keygen -Y sign -f ~/.ssh/"
	for refused, why := range map[string]string{
		sign + "id_ed25519.pub -n file":    "blocked sign file (your key signs only for git)",
		sign + "other_ed25519.pub -n git":  "",
		"ssh-add -T ~/.ssh/id_ed25519.pub": "blocked sign other data",
		"cat ~/.ssh/id_ed25519":            "",
	} {
		w.sh(refused).ok()
		w.run(refused).fails().says(why)
	}
	w.run("ssh-add -D").fails().says("cannot change your ssh-agent")
	w.run("SSH_AUTH_SOCK=" + w.root + "/agent ssh-add -l").fails()
	w.run(signedCommit, "--settings", `{"sandbox": {"credentials": {"sshSigning": false}}}`).fails().says(`credentials.sshSigning "false"`)
	w.run(signedCommit, "--settings", `{"sandbox": {"credentials": {"envVars": [{"name": "SSH_AUTH_SOCK", "mode": "deny"}]}}}`).fails()
	w.run("ssh-add -l", "--settings", `{"sandbox": {"network": {"allowUnixSockets": ["`+w.root+`/agent"]}}}`).ok().out("other")
	w.run(signedCommit, "--deny-read", "~/.ssh").ok()
	w.run(signedCommit, "--report", "report").ok()
	w.sh("cat report").out(`"op":"sign","target":"git","verdict":"allow"`)

	w.sh("git config --global --unset user.signingkey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'").ok()
	w.run(signedCommit + "; " + whoSigned).ok().out("G other_ed25519")

	w.signWithSSH("~/.ssh/id_ed25519.pub")
	w.sh("ssh-add -D").ok()
	w.run(signedCommit).fails().says("run ssh-add " + w.path("~/.ssh/id_ed25519")).lacks("--allow-read")
}

func TestSigningWithAKeyFileAndNoAgent(t *testing.T) {
	t.Parallel()
	need(t, "ssh-keygen")
	w := newWorld(t).makeSSHKey("id_ed25519")
	w.signWithSSH("~/.ssh/id_ed25519")
	if !w.needAgentSocket() {
		return
	}
	w.run(signedCommit + "; " + whoSigned).ok().out("G id_ed25519").lacks("sbx:")

	// Elsewhere, and with no public half beside it.
	w.sh("mkdir ~/keys; mv ~/.ssh/id_ed25519 ~/keys/sign; echo other >~/keys/other").ok()
	w.signWithSSH("~/keys/sign")
	w.run(signedCommit + "; cat ~/keys/other; " + whoSigned).ok().out("other\nG id_ed25519").lacks("sbx:")
	w.run("cat ~/keys/sign").fails().lacks("PRIVATE")
	w.sbx("why", "read", w.path("~/keys/sign")).out("git's signing key").lacks("--allow-read")
}

func TestSigningTakesTheRepositorysKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startSSHAgent("own_ed25519", "work_ed25519", "client_ed25519", "server_ed25519")
	w.signWithSSH("~/.ssh/own_ed25519.pub")
	if !w.needAgentSocket() {
		return
	}
	w.write("~/work.git", "[user]\nsigningkey = ~/.ssh/work_ed25519.pub\n")
	w.sh(`git config --global "includeIf.gitdir:$PWD/.path" ~/work.git
		git init -q nested; git -C nested config user.signingkey ~/.ssh/client_ed25519.pub`).ok()
	w.bothWays(func(flags ...string) {
		w.run(signedCommit+"; "+whoSigned+"; cd nested; "+signedCommit+"; "+whoSigned, flags...).ok().out("G work_ed25519\nG client_ed25519").lacks("sbx:")
	})
	// Where a command could have made the choice, it counts only among the keys that the user's own files name.
	w.run("cd nested; "+signedCommit, "--unprotect", "nested").fails().says("a command may have named the key")
	w.sh(`git config -f ~/client.git user.signingkey ~/.ssh/client_ed25519.pub; git config --global includeIf.gitdir:/elsewhere/.path ~/client.git`).ok()
	w.run("cd nested; "+signedCommit+"; "+whoSigned, "--unprotect", "nested").ok().out("G client_ed25519")
	w.run("git -c user.signingkey=$HOME/.ssh/own_ed25519.pub commit --allow-empty -m x").fails()

	// A repository that the command makes cannot choose a key.
	w.project = w.root + "/fresh"
	must(t, os.Mkdir(w.project, 0o755))
	w.run("git init -q; " + signedCommit + "; " + whoSigned).ok().out("G own_ed25519")
	w.sh("rm -rf .git").ok()
	w.run("git init -q; git config user.signingkey ~/.ssh/server_ed25519.pub; "+signedCommit, "--unprotect", ".").fails()

	// Nor can one that a command is still making, though the next sandbox finds it there at its start.
	w.sh("rm -rf .git").ok()
	const configure = `printf '[user]\nsigningkey = ~/.ssh/server_ed25519.pub\n' >> .git/config`
	w.session().gives("git init -q && "+configure+" && echo made", "made")
	w.run(signedCommit).fails().says("a command may have named the key")
}

func TestKeysThatSSHFindsElsewhereAreHidden(t *testing.T) {
	t.Parallel()
	need(t, "ssh-keygen")
	w := newWorld(t)
	keys := []string{"~/keys/a key", "~/keys/hosts/build", "~/keys/linked", "~/keys/halved", "deploy.pem"}
	w.write("~/keys/hosts/notes", "fine")
	w.write("~/.ssh/config", "\ufeffHost a\r\n  identityfile = \"~/keys/a key\"\r\nInclude more\r\n")
	w.write("~/.ssh/more", "IdentityFile %d/keys/hosts/%h\nIdentityFile ${HOME}/keys/halved.pub\nIdentityFile ~/absent\nIdentityFile "+w.path("deploy.pem"))
	must(t, os.Symlink("../keys/linked", w.path("~/.ssh/id_ed25519")))
	for _, key := range keys {
		w.sh("ssh-keygen -qt ed25519 -N '' -f '" + w.path(key) + "'").ok()
	}
	w.bothWays(func(flags ...string) {
		for _, key := range keys {
			w.run("cat ~/keys/hosts/notes '"+w.path(key)+".pub' '"+w.path(key)+"'", flags...).fails().out("finessh-ed25519").lacks("PRIVATE")
		}
	})
	w.sbx("why", "read", "deploy.pem").exit(1).out("credentials.sshHosts").lacks("--allow-read")
	w.run("cat deploy.pem", "--allow-read", "deploy.pem").ok().out("PRIVATE")
}

// serveSSH starts an sshd at an address of the tests' network, which lets in the keys in ~/authorized.
// Its host key is ~/NAME. It returns the port.
func (w *world) serveSSH(name, keyType string, config ...string) (port string) {
	need(w.t, "sshd", "ssh", "ssh-keygen")
	port = freePort(w.t.(*testing.T), name)
	w.sh("cd ~; [ -e " + name + " ] || ssh-keygen -qt " + keyType + " -N '' -f " + name).ok()
	file := w.write("~/sshd-"+port, fmt.Sprintf("ListenAddress %s:%s\nHostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nPidFile none\n%s\n",
		name, port, w.path("~/"+name), w.path("~/authorized"), strings.Join(config, "\n")))
	// As root it wants a directory in /run, which it gets in a mount namespace of its own.
	server := "exec $(command -v sshd) -De -f " + file
	if os.Getuid() == 0 && !host.bare { // a container has it already
		server = `exec unshare -m sh -c 'mount -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd; ` + server + `'`
	}
	must(w.t, w.command("sh", "-c", server).Start())
	w.awaitServer(name + ":" + port)
	return port
}

// newSSHWorld has the home directory that passwd names, since ssh ignores $HOME. So its tests cannot run in parallel.
func newSSHWorld(t *testing.T) *world {
	needNetwork(t)
	w := newWorld(t)
	w.home = os.Getenv("HOME")
	w.env = append(w.env, "HOME="+w.home)
	t.Cleanup(func() { w.sh("cd ~; rm -rf .ssh .cache .local authorized *.test *.test*.pub sshd-* ca ca.pub").ok() })
	return w
}

func sshHosts(hosts ...string) []string {
	return []string{"--settings", `{"sandbox": {"credentials": {"sshHosts": ["` + strings.Join(hosts, `", "`) + `"]}}}`}
}

func TestSSHLogsInToNamedHostsOnly(t *testing.T) {
	w := newSSHWorld(t)
	w.startSSHAgent("unused_ed25519", "id_ed25519")
	named, other := "allowed.test:"+w.serveSSH("allowed.test", "ed25519"), "other.test:"+w.serveSSH("other.test", "ecdsa")
	known := func(address, key string) string {
		return "[" + strings.Replace(address, ":", "]:", 1) + " " + w.read("~/"+key+".pub")
	}
	w.write("~/.ssh/known_hosts", "a line that is no entry\n"+known(named, "allowed.test")+known(other, "other.test"))
	w.sh("cp ~/.ssh/id_ed25519.pub ~/authorized; git commit -q --allow-empty -m first").ok()
	list := func(address string) string { return "git ls-remote ssh://" + address + w.project }
	w.sh(list(named) + "; " + list(other)).ok()
	if !host.sockets {
		w.run(list(named), sshHosts(named)...).fails()
		return
	}

	w.run(list(named), sshHosts(named)...).ok().out("refs/heads/main").lacks("sbx:")
	w.run("ssh-add -l", sshHosts(named)...).ok().out("id_ed25519")
	w.run("ssh-add -l").fails().says("credentials.sshHosts is empty").lacks("id_ed25519")
	w.run(list(named), allow("allowed.test")...).fails().says("blocked login " + named + " (not in credentials.sshHosts)").lacks("--allow-read")
	w.run(list(other), append(sshHosts(named), allow("other.test")...)...).fails().says("blocked login " + other)
	w.run(list(named), append(sshHosts(named), "--deny-host", "allowed.test")...).fails().says("blocked")
	me := strings.TrimSpace(w.sh("id -un").ok().stdout)
	w.run(list(named), sshHosts(me+"@"+named)...).ok()
	w.run(list(named), sshHosts("git@"+named)...).fails().says("blocked login " + me + "@" + named)

	w.write(".sbx.json", sshHosts(named)[1])
	w.run(list(named), allow("allowed.test")...).fails().says("only user settings")
	must(t, os.Remove(w.path(".sbx.json")))
	for _, bad := range []string{"*.test", "ssh://allowed.test", "git@allowed.test:org/repo.git", "@allowed.test"} {
		w.run("true", sshHosts(bad)...).exit(125).says("[USER@]HOST[:PORT]")
	}

	if w.hasRedirect() { // which plain ssh needs
		w.sh("ssh -A ssh://" + named + " ssh-add -l").ok().out("id_ed25519")
		w.run("ssh -A ssh://"+named+" 'echo in; ssh-add -l'", sshHosts(named)...).fails().out("in").says("does not forward your keys")
	}

	// It is the user's known_hosts that says which key is the named host's, whatever ssh inside is told.
	w.write("~/.ssh/known_hosts", known(named, "other.test"))
	trusting := "GIT_SSH_COMMAND=\"${GIT_SSH_COMMAND:-ssh} -o StrictHostKeyChecking=no -o UserKnownHostsFile=known\" "
	w.run(trusting+list(named), sshHosts(named)...).fails().says("connect once outside")
	w.write("~/.ssh/known_hosts", known(named, "allowed.test"))
	w.sh("ssh-keygen -qH -f ~/.ssh/known_hosts").ok()
	w.run(trusting+list(named), sshHosts(named)...).ok()
	w.write("~/.ssh/known_hosts", known(named, "allowed.test")+"@revoked "+known(named, "allowed.test"))
	w.run(trusting+list(named), sshHosts(named)...).fails().says("blocked login")
}

func TestSSHAliasApplies(t *testing.T) {
	w := newSSHWorld(t)
	w.makeSSHKey("work_ed25519").sh(`cd ~; cp .ssh/work_ed25519.pub authorized; ssh-keygen -qt ed25519 -N '' -f ca
		ssh-keygen -qt ed25519 -N '' -f allowed.test; ssh-keygen -qs ca -hI host -n allowed.test allowed.test.pub
		echo "@cert-authority [*.test]:* $(cat ca.pub)" >.ssh/known_hosts; git -C ` + w.project + ` commit -q --allow-empty -m first`).ok()
	port := w.serveSSH("allowed.test", "ed25519", "HostCertificate "+w.path("~/allowed.test-cert.pub"))
	w.write("~/.ssh/config", "# hunter2\nInclude conf.d/*\nHost *\n  SetEnv TOKEN=hunter2\n")
	w.write("~/.ssh/conf.d/work", "Host work\n  HostName allowed.test\n  Port "+port+"\n  IdentityFile ~/.ssh/work_ed25519\n  IdentitiesOnly yes\n")
	list, named := "git ls-remote work:"+w.project, sshHosts("allowed.test:"+port)
	w.sh(list).ok().out("refs/heads/main")
	w.run(list).fails().says("allowed.test")
	if host.sockets {
		w.run(list, named...).ok().out("refs/heads/main").lacks("sbx:")
	}
	if w.hasRedirect() {
		w.run("ssh -GT work").ok().out("port " + port)
	}
	const settings = `eval "${GIT_SSH_COMMAND:-ssh} -GT work"; cat ~/.ssh/config /etc/ssh/ssh_config /dev/.sbx/files/* || :`
	w.run(settings).ok().out("hostname allowed.test").lacks("hunter2")
	w.run(settings, "--deny-read", "~/.ssh").ok().out("hostname work")
}

func TestSigningWithGPG(t *testing.T) {
	t.Parallel()
	need(t, "gpg", "gpgconf", "gpg-agent")
	w := newWorld(t)
	const makeKey = "gpg -q --batch --passphrase '' --quick-generate-key "
	w.sh(makeKey + "'Other <other@example.com>' ed25519; " + makeKey + "'Test <test@example.com>' ed25519; git config --global commit.gpgsign true").ok()
	defer w.sh("gpgconf --kill all")
	w.sh(signedCommit + "; " + whoSigned).ok().out("G Test <test@example.com>")
	if !w.needAgentSocket() {
		return
	}
	preset := []string{"--preset", "gpg"}
	w.run(signedCommit).fails().says("--preset gpg").lacks("--allow-read")
	w.run(signedCommit+"; git tag -sm signed v1; git tag -v v1; "+whoSigned, preset...).ok().out("G Test <test@example.com>").lacks("sbx:")
	w.run("git commit --allow-empty -m x -Sother@example.com", preset...).fails().says("not the key in git's user.signingkey")
	w.run(`echo release | "$(git config gpg.program)" --status-fd=2 -bsau 'Test <test@example.com>'`, preset...).fails().says("signs only for git")
	w.run("gpg --export-secret-keys -a; cat ~/.gnupg/private-keys-v1.d/*", preset...).fails().lacks("PRIVATE KEY").lacks("--allow-read")

	w.sh("git config --global user.signingkey other@example.com").ok()
	w.run(signedCommit, preset...).ok()
	w.sh(whoSigned).ok().out("G Other")

	// A test suite's own keys are its own business.
	w.run("export GNUPGHOME=$(mktemp -d); " + makeKey + "'Own <other@example.com>' ed25519; " + signedCommit + "; " + whoSigned).ok().out("G Own")
}

func TestNoHintExposesASecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for path, advice := range map[string]string{
		"~/.ssh/id_ed25519": "credentials.sshHosts", "~/.gnupg/private-keys-v1.d/a.key": "--preset gpg", "~/.aws/credentials": "mask",
	} {
		w.write(path, "secret")
		for _, action := range []string{"read", "write"} {
			w.sbx("why", action, w.path(path)).out(advice).lacks("--allow").lacks("sbx allow")
		}
		w.sbx("learn", "--", "cat", w.path(path)).lacks("allowRead").lacks("--allow").lacks("sbx allow")
	}
	w.write("~/notes/a", "")
	w.sbx("why", "--deny-read", "~/notes", "read", w.path("~/notes/a")).out("--allow-read")
}

func TestSigningInAKeptSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startSSHAgent("id_ed25519", "next_ed25519")
	w.signWithSSH("~/.ssh/id_ed25519.pub")
	if !w.needAgentSocket() {
		return
	}
	w.write("~/.config/sbx/settings.json", "{}") // a host without capabilities cannot show a running sandbox a new ~/.config
	defer w.sbx("stop", "--all")
	kept := func(code string) result { t.Helper(); return w.run(code, "--keep", "w", "--report", w.root+"/report") }
	const serve = "sleep 600 >/dev/null 2>&1 & echo $! >pid"
	kept(serve).ok()
	kept(signedCommit + "; " + whoSigned).ok().out("G id_ed25519").lacks("sbx:")
	w.sh("cat ../report").out(`"op":"sign","target":"git","verdict":"allow"`)

	// Each change holds for the next command, and what is running goes on.
	w.write("~/.gitconfig", strings.ReplaceAll(w.read("~/.gitconfig"), "/id_ed25519", "/next_ed25519"))
	if !changesInPlace() {
		kept(serve).ok().says(".gitconfig has changed")
	}
	kept(signedCommit + "; " + whoSigned).ok().out("G next_ed25519").lacks("sbx:")
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"credentials": {"sshSigning": false}}}`)
	kept(signedCommit).fails().says("blocked sign git")
	w.write("~/.config/sbx/settings.json", sshHosts("allowed.test")[1])
	kept(signedCommit + "; kill -0 $(cat pid)").ok().lacks("sbx:")

	// But it may be logged in to a host that is taken away.
	w.write("~/.config/sbx/settings.json", "{}")
	kept("true").ok().says("no longer have credentials.sshHosts")
}
