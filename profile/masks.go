package profile

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/wellknown"
	"sbx/netproxy/hostport"
)

// masksByDefault is false where secrets are withheld instead. On macOS no file can be shown in
// another's place, and Go's tools, gh among them, trust only the system's certificates.
var masksByDefault = runtime.GOOS == "linux"

// Defaults are what sbx does about secrets with no entry in the settings, given what the environment and the home directory hold.
type Defaults struct {
	Env, Files []DefaultMask
	// Authorities are the certificates that the user's tools are set up to trust.
	Authorities []Authority
	Stripped    []Stripped
	// Awaited are the credential stores that have no rule, as they are absent.
	Awaited []Awaited
}

// A DefaultMask covers the secrets in a variable or a file, which Rule.Text names.
type DefaultMask struct {
	Rule
	// Path is the file's real path, or "" for a variable.
	Path   string
	Format wellknown.Format
	// Sites are where a secret goes that has none of its own, and Named are those that the others have.
	Sites, Named []wellknown.Site
	// Stranded is set if one of its logins has nowhere to go.
	Stranded bool
	// Tools are the programs that read it.
	Tools []string
}

// An Authority is a file of certificates that a tool's own settings name, and the Variable that overrules that setting.
type Authority struct{ Path, Variable string }

// GlobalAuthorities returns the certificates that npm is given for the whole machine, if it has a login that goes
// through the proxy. It would trust no others. They are looked for only in a run that may use that login.
func (p *Policy) GlobalAuthorities() (all []Authority) {
	isNPMs := func(m DefaultMask) bool { return slices.Contains(m.Tools, "npm") && len(m.Sites)+len(m.Named) > 0 }
	if !slices.ContainsFunc(p.Credentials.Defaults.Env, isNPMs) && !slices.ContainsFunc(p.Credentials.Defaults.Files, isNPMs) {
		return nil
	}
	files := []string{p.env.Get("npm_config_cafile"), p.env.Get("NPM_CONFIG_CAFILE")}
	configs := []string{"/etc/npmrc", p.env.Get("NPM_CONFIG_GLOBALCONFIG")}
	for _, dir := range filepath.SplitList(p.env.Get("PATH")) {
		configs = append(configs, filepath.Join(dir, "../etc/npmrc"))
	}
	for _, config := range configs {
		if data, err := git.ReadFile(config); err == nil && filepath.IsAbs(config) && !p.Plantable(config) {
			files = append(files, wellknown.NPM.Find(string(data), nil).Authorities...)
		}
	}
	for _, file := range slices.Compact(files) {
		if filepath.IsAbs(file) && !p.Plantable(file) {
			all = append(all, Authority{file, wellknown.NPM.TrustVariable()})
		}
	}
	return all
}

// maskTokens adds a mask for each of the providers' variables that is set.
func (p *Policy) maskTokens() {
	if p.Files.ShowCredentialStores || !masksByDefault {
		return
	}
	for i := range wellknown.Providers {
		consult(wellknown.Providers[i].Variables...)
	}
	for _, pair := range p.env {
		name, _, _ := strings.Cut(pair, "=")
		if provider := wellknown.ProviderOf(name); provider != nil {
			p.maskVariable(DefaultMask{Rule: rules.Builtin(MaskedToken, name), Format: provider.Format, Sites: provider.Sites(p.env.Get), Tools: provider.Tools})
		}
	}
}

// maskVariable adds m, or its sites to the mask that the variable has already, unless the settings speak of it.
func (p *Policy) maskVariable(m DefaultMask) {
	value, defaults := p.env.Get(m.Text), &p.Credentials.Defaults
	secrets := m.Format.Find(value, nil).Secrets
	if _, settled := p.Credentials.checkListed(m.Text); settled || len(secrets) == 0 || m.Format == wellknown.Whole && !wellknown.IsToken(value) {
		return
	}
	m.note(secrets)
	if i := slices.IndexFunc(defaults.Env, func(known DefaultMask) bool { return known.Text == m.Text }); i >= 0 {
		known := &defaults.Env[i]
		known.Sites, known.Tools = slices.Concat(known.Sites, m.Sites), slices.Concat(known.Tools, m.Tools)
	} else if len(m.Sites)+len(m.Named) > 0 { // with nowhere to go it is unset, like any other secret
		defaults.Env = append(defaults.Env, m)
	}
}

func (m *DefaultMask) note(secrets []wellknown.Secret) {
	for _, s := range secrets {
		if s.Variable == "" {
			m.Named = append(m.Named, s.Sites...)
			m.Stranded = m.Stranded || s.Login && len(s.Sites)+len(m.Sites) == 0
		}
	}
}

// CommandSites returns where the value of a mask with a Command goes.
func (p *Policy) CommandSites(m Mask) (sites []wellknown.Site) {
	if provider := wellknown.ProviderOf(m.Text); m.InjectHosts == nil && provider != nil {
		return provider.Sites(p.env.Get)
	}
	for _, host := range m.InjectHosts {
		sites = append(sites, wellknown.Site{Host: host.String()})
	}
	return sites
}

// LoginSites returns where the default masks' secrets go, and those that come from a command.
// Connections there are inspected, but only in a run that may reach one: see [Network.Reaches].
func (p *Policy) LoginSites() (sites []wellknown.Site) {
	for _, masks := range [][]DefaultMask{p.Credentials.Defaults.Env, p.Credentials.Defaults.Files} {
		for _, m := range masks {
			sites = append(append(sites, m.Sites...), m.Named...)
		}
	}
	for _, m := range p.Credentials.MaskEnv {
		if m.Command != "" && !m.Withheld {
			sites = append(sites, p.CommandSites(m)...)
		}
	}
	return sites
}

// Reaches reports whether the rules open one of the sites. With asking, so does a question that a person could say yes to.
func (n *Network) Reaches(sites []wellknown.Site, asking bool) bool {
	if len(sites) == 0 || len(n.Allow)+len(n.AllowRequests) == 0 && !asking {
		return false
	}
	// A preset's downloads need no login.
	own := *n
	own.AllowRequests = slices.DeleteFunc(slices.Clone(n.AllowRequests), RequestRule.IsDownload)
	var listed []hostport.Host
	for _, r := range own.Allow {
		listed = append(listed, someHost(r.Pattern))
	}
	for _, r := range own.AllowRequests {
		listed = append(listed, someHost(r.Pattern))
	}
	return slices.ContainsFunc(sites, func(site wellknown.Site) bool {
		pattern, err := hostport.ParsePattern(site.Host)
		return err == nil && slices.ContainsFunc(append(slices.Clip(listed), someHost(pattern)), func(host hostport.Host) bool {
			if !pattern.MatchHost(host) || own.TLSTerminate.Excludes(hostport.Target{Host: host, Port: cmp.Or(pattern.Port(), 443)}) {
				return false
			}
			d := own.CheckConnect(hostport.Target{Host: host, Port: pattern.Port()})
			if pattern.Port() == 0 && !d.Allowed() {
				d = own.CheckName(host)
			}
			return d.Allowed() || asking && d.Verdict == Ask
		})
	})
}

// someHost returns the host that p names, or one that its wildcard covers.
func someHost(p hostport.Pattern) hostport.Host {
	if host, exact := p.Host(); exact {
		return host
	}
	t, _ := hostport.Parse(strings.ReplaceAll(p.String(), "*", "any"), 1) // a range of addresses has none
	return t.Host
}
