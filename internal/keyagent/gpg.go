package keyagent

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"sbx/internal/backend"
	"sbx/internal/report"
	"sbx/internal/text"
	"sbx/profile"
)

// gpg-agent signs a bare hash, so nothing in front of it could tell a commit from a release
// or a message. Instead git runs a script in place of gpg, which sends the whole object here.

const (
	gpgExtension      = "gpg@sbx"
	gpgScriptName     = "gpg"
	gpgSocketVariable = "SBX_GPG_SOCKET"
	roleGPG           = backend.Role("--sbx-gpg")
)

//go:embed gpg.sh
var gpgTemplate string

func gpgScript(home string) string {
	self, _ := os.Executable() // without it the script fails, and says so
	return strings.NewReplacer("@HIDDEN@", text.Quote(home), "@ASK@", text.Quote(self)+" "+string(roleGPG)).Replace(gpgTemplate)
}

// hiddenGPGHome returns GnuPG's directory, as the script will spell it, if there is one and the command cannot read it.
func hiddenGPGHome(policy *profile.Policy, env profile.Environ) string {
	home := cmp.Or(env.Get("GNUPGHOME"), env.Get("HOME")+"/.gnupg")
	if _, err := os.Stat(home); err != nil || !filepath.IsAbs(home) || policy.CheckRead(home).Allowed() {
		return ""
	}
	return home
}

type gpgRequest struct {
	// Action is "sign", or "keys" or "trust" for what a check of a signature needs.
	Action, Key string
	Input       []byte
}

type gpgReply struct {
	OK             bool `sshtype:"6"`
	Stdout, Stderr []byte
}

func init() { roleGPG.Serve(2, askForGPG) }

// askForGPG runs in the sandbox, and stands for the gpg that runs outside.
func askForGPG(args []string) error {
	input, err := io.ReadAll(io.LimitReader(os.Stdin, maxRequest))
	if err != nil {
		return err
	}
	request := ssh.Marshal(extensionRequest{gpgExtension, ssh.Marshal(gpgRequest{args[0], args[1], input})})
	if len(request) > maxRequest {
		return errors.New("cannot sign more than 4 MiB")
	}
	conn, err := net.Dial("unix", os.Getenv(gpgSocketVariable))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := writeMessage(conn, request); err != nil {
		return err
	}
	var reply gpgReply
	if message, err := readMessage(conn, maxReply); err != nil || ssh.Unmarshal(message, &reply) != nil {
		return errors.New("the use of your GPG keys was refused")
	}
	os.Stdout.Write(reply.Stdout)
	os.Stderr.Write(reply.Stderr)
	if !reply.OK {
		return errors.New("gpg failed outside the sandbox; if the key is locked, sign something there first")
	}
	return nil
}

func (c *client) answerGPG(contents []byte) []byte {
	var request gpgRequest
	if c.gpgHome == "" || ssh.Unmarshal(contents, &request) != nil {
		return nil
	}
	op, target := report.ListKeys, "of GnuPG"
	args := map[string][]string{"keys": {"--export"}, "trust": {"--export-ownertrust"}}[request.Action]
	d := refused("credentials.gpgSigning is not set", "allow it with --preset gpg, which keeps the key hidden")
	if rule := c.policy.Credentials.GPGSigning; rule != nil {
		d = allowed(*rule)
	}
	if args == nil {
		op, target = report.Sign, "with GPG"
		key := c.gpgKey(request.Key)
		args = []string{"--status-fd=2", "--detach-sign", "--armor", "--local-user=" + key}
		if d.Allowed() && key == "" {
			d = refused("not the key in git's user.signingkey", "")
		} else if d.Allowed() && !isGitObject(request.Input) {
			d = refused("your key signs only for git", "sign anything else outside the sandbox")
		}
	}
	if !c.decide(op, target, d) {
		return nil
	}
	var stdout, stderr bytes.Buffer
	cmd, err := c.command(c.ctx, c.signing().gpgProgram, append([]string{"--batch", "--no-tty"}, args...)...)
	if err != nil {
		return ssh.Marshal(gpgReply{Stderr: []byte(err.Error() + "\n")})
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(request.Input), &stdout, &stderr
	ok := cmd.Run() == nil
	return ssh.Marshal(gpgReply{ok, stdout.Bytes(), stderr.Bytes()})
}

// gpgKey returns the name, from git's configuration outside, of the key that git inside asks for, or "".
// With no user.signingkey, git asks for "NAME <ADDRESS>".
func (a *Agent) gpgKey(asked string) string {
	names := a.signing().gpg
	if i := slices.IndexFunc(names, func(name string) bool {
		return name != "<>" && (name == asked || name[0] == '<' && strings.HasSuffix(asked, name))
	}); i >= 0 {
		return names[i]
	}
	return ""
}

// isGitObject recognises the start of a commit, a tag and a push certificate.
func isGitObject(data []byte) bool {
	return regexp.MustCompile(`^(tree [0-9a-f]{40,64}\n(parent|author) |object [0-9a-f]{40,64}\ntype |certificate version 0\.1\npusher )`).Match(data)
}
