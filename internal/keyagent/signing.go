package keyagent

import (
	"cmp"
	"context"
	"crypto/sha512"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/report"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/profile"
)

// signing is how the user's git signs in the sandbox's repositories.
type signing struct {
	// ssh starts with the key of the working directory's repository.
	ssh []signingKey
	// gpg are the names of keys. One in angle brackets is the address by which git finds a key that has no name.
	gpg        []string
	gpgProgram string
	// foreign are the keys that a command may have named, which do not sign.
	foreign []string
}

// A signingKey is an SSH key that git signs with. The zero one stands for the first key of the user's agent.
type signingKey struct {
	public ssh.PublicKey
	// path is its file, or "".
	path string
}

// askGit has git read its configuration, since conditional includes decide which key a repository has.
func (a *Agent) askGit() (s signing) {
	dirs := append([]string{a.policy.Places.Dir}, a.policy.Files.Checkouts...)
	if keys := slices.DeleteFunc(slices.Clone(a.policy.GitSigning), func(e git.Entry) bool { return e.Name != "signingkey" }); len(keys) < 2 && len(a.policy.OwnSigningKeys) >= len(keys) {
		dirs = dirs[:1] // no other repository has another key
	}
	for _, dir := range dirs {
		config, foreign := a.gitConfig(dir)
		s.foreign = append(s.foreign, foreign...)
		s.gpgProgram = cmp.Or(s.gpgProgram, config["gpg.openpgp.program"], config["gpg.program"], "gpg")
		switch name := config["user.signingkey"]; cmp.Or(config["gpg.format"], "openpgp") {
		case "openpgp":
			s.gpg = append(s.gpg, cmp.Or(name, "<"+cmp.Or(a.outside().Get("GIT_COMMITTER_EMAIL"), config["committer.email"], config["user.email"])+">"))
		case "ssh":
			if key := a.signingKey(name); key.public != nil || name == "" && config["gpg.ssh.defaultkeycommand"] != "" {
				s.ssh = append(s.ssh, key)
			}
		}
	}
	return s
}

func (a *Agent) signingKey(name string) signingKey {
	if path := fspath.ExpandHome(name, a.policy.Places.Home); filepath.IsAbs(path) {
		if a.policy.Tamperable(path) || a.policy.Tamperable(path+".pub") {
			return signingKey{} // a command could point it at another of the user's keys
		}
		return signingKey{publicHalf(path), path}
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(strings.TrimPrefix(name, "key::"))) // nil if it is none
	return signingKey{public: key}
}

// gitConfig returns git's variables in dir. Of a repository's own only the choice of a key counts, and only a choice
// that stood when the rules were read. Where a command could have made that, it must be among the user's own keys.
func (a *Agent) gitConfig(dir string) (config map[string]string, foreign []string) {
	const patience = 10 * time.Second // the repository may include a FIFO
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	config = map[string]string{}
	ask := func(args ...string) string {
		cmd, err := a.command(ctx, "git", append([]string{"-C", dir}, args...)...)
		if err != nil {
			return ""
		}
		out, _ := cmd.Output() // git inside says what is wrong with its configuration
		return string(out)
	}
	list := []string{"config", "--null", "--show-scope", "--list"}
	out := ask(list...)
	// A sweep that came between the two readings would have changed the second.
	isUsers := func() bool {
		return a.isProtected(ask("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")) && ask(list...) == out
	}
	for fields := strings.Split(out, "\x00"); len(fields) > 2; fields = fields[2:] {
		key, value, _ := strings.Cut(fields[1], "\n")
		stood := slices.ContainsFunc(a.policy.GitSigning, func(e git.Entry) bool { return e.Key() == key && e.Value == value })
		switch scope := fields[0]; {
		case scope != "local" && scope != "worktree", stood && key == "gpg.format":
			config[key] = value
		case key != "user.signingkey":
		case stood && (slices.Contains(a.policy.OwnSigningKeys, value) || isUsers()):
			config[key] = value
		default:
			foreign = append(foreign, value)
		}
	}
	return config, foreign
}

// isProtected reports whether a repository's configuration is the user's alone, given the lines that name its checkout and its git directory.
func (a *Agent) isProtected(lines string) bool {
	checkout, gitDir, _ := strings.Cut(strings.TrimSuffix(lines, "\n"), "\n")
	return filepath.IsAbs(gitDir) && a.policy.Files.Rules.Access(fspath.RealPath(gitDir+"/config")) != rules.Writable &&
		!reserve.MayBeCommands(a.policy.Places, checkout, fspath.RealPath(gitDir))
}

// command prepares one of the user's programs to run outside the sandbox, far from the workspace.
func (a *Agent) command(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	path, err := a.policy.FindProgram(a.outside(), name)
	if err != nil {
		return nil, err
	} else if path == "" {
		return nil, fmt.Errorf("%s is not installed", name)
	}
	cmd := exec.CommandContext(ctx, path, args...)
	// The terminal is the command's, so no passphrase can be asked for there.
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", a.outside().Without("GPG_TTY"), time.Second
	return cmd, nil
}

// gitKeys returns those of git's keys that can sign now.
func (c *client) gitKeys() (keys []heldKey) {
	for _, name := range c.signing().foreign {
		c.decide(report.Sign, "git", refused("a command may have named the key "+text.Quote(name),
			"set user.signingkey outside the sandbox, in a repository whose configuration is protected"))
	}
	for _, wanted := range c.signing().ssh {
		held := keysOf(append(c.ring.dial(c.ctx, c.upstream), loadFiles(wanted.path))...)
		i := slices.IndexFunc(held, func(k heldKey) bool { return wanted.public == nil || is(wanted.public.Marshal())(k) })
		if i < 0 {
			c.decide(report.Sign, "git", refused("your ssh-agent does not hold git's key",
				strings.TrimSpace("outside the sandbox, run ssh-add "+c.quoted(wanted.path))))
		} else {
			keys = append(keys, held[i])
		}
	}
	return unique(keys)
}

func (a *Agent) quoted(keyFile string) string {
	if keyFile == "" {
		return ""
	}
	return text.Quote(strings.TrimSuffix(keyFile, ".pub"))
}

// checkFile decides about a signature that ssh-keygen asks for.
func (a *Agent) checkFile(file fileData, withGitKey bool) profile.Decision {
	switch off := a.policy.Credentials.NoSSHSigning; {
	case off != nil:
		return profile.Decision{Verdict: profile.Deny, Rule: *off, Hint: "commit with --no-gpg-sign, or outside the sandbox"}
	case file.Namespace != "git" || file.Reserved != "" || len(file.Hash) > sha512.Size:
		return refused("your key signs only for git", "sign anything else outside the sandbox")
	case !withGitKey:
		return refused("not the key in git's user.signingkey", "")
	}
	return allowed(rules.Builtin("git's signatures", ""))
}
