package profile

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/settings"
	"sbx/internal/sshconfig"
	"sbx/netproxy/hostport"
)

// An SSHHost is an entry of "credentials.sshHosts".
type SSHHost struct {
	Rule
	// User is "" for any.
	User   string
	Target hostport.Target
}

// SettingSSHHosts is the key that lists [Credentials.SSHHosts].
const SettingSSHHosts = "credentials.sshHosts"

// keyUseKeys collects the keys under "credentials" that are about SSH and GPG.
func (c *collector) keyUseKeys(s *settings.Credentials) {
	const opens = trustedOnly | scrubbable
	uses := &c.Credentials
	// *by is the entry's rule if the value is not the default, and nil otherwise.
	choose := func(setting string, v settings.Bool, byDefault bool, by **Rule) {
		text := strconv.FormatBool(v.Value)
		rule := c.rule(setting, text, v.Line)
		e := c.set(setting, text, v.Line, 0, func() {
			if v.Value != byDefault {
				*by = &rule
			}
		})
		if e.limits = c.notFromRepo(); v.Value {
			e.limits = opens
		}
	}
	choose("credentials.sshSigning", s.SSHSigning, true, &uses.NoSSHSigning)
	choose("credentials.gpgSigning", s.GPGSigning, false, &uses.GPGSigning)
	for _, v := range s.SSHHosts {
		host := SSHHost{Rule: c.rule(SettingSSHHosts, v.Value, v.Line)}
		address, named := v.Value, false
		if at := strings.LastIndexByte(address, '@'); at >= 0 {
			host.User, address, named = address[:at], address[at+1:], true
		}
		var err error
		if host.Target, err = hostport.Parse(address, 22); err != nil || named && (host.User == "" || strings.ContainsAny(host.User, ":/*")) {
			host.Text = redacted(host.Text)
			c.fail(host.Rule, errors.New("not a host"), `write [USER@]HOST[:PORT], as in "git@github.com", with no wildcard or path`)
			continue
		}
		c.join(SettingSSHHosts, host.Rule, opens|lockDomains, func() { uses.SSHHosts = append(uses.SSHHosts, host) })
		c.allowHost(settingAllowHosts, host.Rule, host.Target.String(), opens|allowHostLimits)
	}
}

// noteSigning keeps a variable of git's that is about signing, and hides the private key that it names.
func (b *builder) noteSigning(e git.Entry, site gitSite) {
	if e.Name == "signingkey" && site == (gitSite{}) {
		b.OwnSigningKeys = append(b.OwnSigningKeys, e.Value)
	}
	signs := e.Name == "gpgsign" && !slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(e.Value))
	if e.Name != "signingkey" && !signs && e.Section != "gpg" || slices.Contains(b.GitSigning, e) {
		return
	}
	b.GitSigning = append(b.GitSigning, e)
	// A key in a writable place is the project's own, such as a test's.
	if path := strings.TrimSuffix(fspath.ExpandHome(e.Value, b.Places.Home), ".pub"); e.Name == "signingkey" && filepath.IsAbs(path) && !b.inReach(path) {
		b.hideKey(path, rules.SigningKey)
	}
}

// hideSSHKeys hides the private keys that ssh would find outside ~/.ssh: by an IdentityFile, or by a link in there.
func (b *builder) hideSSHKeys() {
	entries, err := fspath.ReadDir(b.home(".ssh"))
	if err != nil {
		return
	}
	for _, e := range entries {
		if e.Type() == fs.ModeSymlink {
			b.hideKey(fspath.RealPath(filepath.Join(b.home(".ssh"), e.Name())), rules.SSHKey)
		}
	}
	for _, path := range sshconfig.Read(b.Places.Home, func(string) sshconfig.Access { return sshconfig.Copy }).IdentityFiles {
		b.hideKey(strings.TrimSuffix(path, ".pub"), rules.SSHKey)
	}
}

// hideKey hides a file if it holds a private key.
func (b *builder) hideKey(path, reason string) {
	if b.Files.ShowCredentialStores || b.rules.Access(fspath.RealPath(path)) == rules.Hidden {
		return
	}
	if data, _ := git.ReadFile(path); bytes.Contains(data, []byte("PRIVATE KEY-----")) { // its user reports one that cannot be read
		rule := rules.Builtin(rules.CredentialStore, b.Places.Tilde(path))
		rule.Reason = reason
		b.add(rules.HideStore, rules.Literal(rule, filepath.Clean(path)))
	}
}
