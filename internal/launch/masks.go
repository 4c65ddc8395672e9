package launch

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/internal/inspect"
	"sbx/internal/secrets"
	"sbx/internal/wellknown"
	"sbx/profile"
)

// masks are what masked secrets and TLS termination change inside the sandbox.
// They give out no real value. The zero masks change nothing.
type masks struct {
	// copies are the masked files, by real path, and files the certificates to trust and the stripped settings, by name.
	copies, files map[string]string
	masked        profile.Environ
	// scrub takes out every secret, and scrubOwn only those that the settings mask.
	scrub, scrubOwn secrets.Replacer
	authorities     []profile.Authority
	terminates      bool
	// later makes the certificates of a kept sandbox that had no use for them when it was built, and is otherwise nil.
	later func() (map[string]string, error)
	// digest is the same for masks that serve alike.
	digest string
}

func needsVault(policy *profile.Policy) bool {
	c := &policy.Credentials
	return policy.Inspects() || len(c.MaskEnv)+len(c.Defaults.Env)+len(c.Defaults.Files)+len(c.Defaults.Stripped) > 0
}

// newMasks reads the secrets, and has the gateway inspect what needs it. It comes before the gateway serves anything.
// Logins cost no certificates unless one of their sites can be reached, now or under the rules that may follow.
// With canWait, those that only later rules could need are left until then.
func newMasks(policy *profile.Policy, options egress.Options, gateway *egress.Gateway, canWait bool) (masks, error) {
	if !needsVault(policy) {
		return masks{}, nil
	}
	vault, err := secrets.Open(policy, options.Env)
	if err != nil {
		return masks{}, err
	}
	for _, n := range vault.Notices {
		options.Notify(n)
	}
	m := masks{copies: vault.Files, masked: vault.Env, scrub: vault.Scrubber(), scrubOwn: vault.OwnScrubber(), digest: digest(vault, policy)}
	sites := policy.LoginSites()
	if gateway.Open() && (policy.Inspects() || options.Live && len(sites) > 0 || policy.Network.Reaches(sites, options.Ask != nil)) {
		m.authorities = policy.GlobalAuthorities()
		m.later, m.terminates = gateway.Terminate(vault), true
		if !canWait || policy.Inspects() || policy.Network.Reaches(sites, false) {
			m.files, err = m.later()
			m.files, m.later = maps.Clone(m.files), nil
		}
	}
	for _, s := range policy.Credentials.Defaults.Stripped {
		if m.files == nil {
			m.files = map[string]string{}
		}
		m.files[s.Variable] = s.Content
	}
	return m, err
}

// digestOf returns the digest that newMasks would give.
func digestOf(policy *profile.Policy, outside profile.Environ) (string, error) {
	if !needsVault(policy) {
		return "", nil
	}
	vault, err := secrets.Open(policy, outside)
	if err != nil {
		return "", err
	}
	return digest(vault, policy), nil
}

// digest also covers which certificates the command's tools are to trust, as that too is settled when a sandbox is built.
func digest(vault *secrets.Vault, policy *profile.Policy) string {
	var trusting []string
	for _, r := range policy.OnlyDownloads() {
		trusting = append(trusting, r.TrustedBy)
	}
	return vault.Digest() + fmt.Sprint(policy.Credentials.Defaults.Stripped) + strings.Join(slices.Compact(trusting), " ")
}

// args returns the command line, in which the caller's shell may have expanded a secret.
func (m masks) args(args []string) []string {
	var shown []string
	for _, arg := range args {
		shown = append(shown, m.scrub.Replace(arg))
	}
	return shown
}

// env completes an environment from [environ.For], in which other variables may repeat a secret.
func (m masks) env(env, outside profile.Environ, policy *profile.Policy) profile.Environ {
	if m.digest == "" {
		return env
	}
	var shown profile.Environ
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		scrub := m.scrub
		if policy.Credentials.Passes(name) { // GH_TOKEN often repeats GITHUB_TOKEN, and NPM_TOKEN is in ~/.npmrc too
			scrub = m.scrubOwn
		}
		shown = append(shown, name+"="+scrub.Replace(value))
	}
	for _, pair := range slices.Concat(m.masked, m.repeats(outside, policy)) {
		// What sbx sets itself, such as HTTPS_PROXY, stays as it is.
		if name, value, _ := strings.Cut(pair, "="); shown.Get(name) == "" {
			shown = append(shown, name+"="+m.scrub.Replace(value))
		}
	}
	return shown
}

// repeats returns the variables that look secret only because they hold a secret that the settings mask, such as a URL with a token.
// One that repeats a default mask stays unset: nobody has said that a placeholder will do for it.
func (m masks) repeats(outside profile.Environ, policy *profile.Policy) (env profile.Environ) {
	for _, pair := range outside {
		name, value, _ := strings.Cut(pair, "=")
		if rest := m.scrubOwn.Blank(value); rest != value && policy.CheckVariable(name, value).Rule.Key == profile.SecretVariable && !wellknown.LooksSecret(name, rest) {
			env = append(env, pair)
		}
	}
	return env
}

// trust points the tools that need them at the files, which are in dir.
// signsIn says that the command may reach a login's site.
func (m masks) trust(env, outside profile.Environ, policy *profile.Policy, dir string, signsIn bool) profile.Environ {
	for _, s := range policy.Credentials.Defaults.Stripped {
		env = env.Without(strings.ToLower(s.Variable)).With(filepath.Join(dir, s.Variable), s.Variable) // npm takes either case
	}
	bundle, javaStore := filepath.Join(dir, inspect.BundleFile), filepath.Join(dir, inspect.JavaStoreFile)
	switch downloads := policy.OnlyDownloads(); {
	case !m.terminates || !signsIn && !policy.Inspects():
		return env
	case downloads != nil && !signsIn:
		return environ.WithDownloadTrust(env, downloads, bundle, javaStore)
	}
	env = environ.WithAuthorities(environ.WithTrust(env, bundle, javaStore), slices.Concat(policy.Credentials.Defaults.Authorities, m.authorities), bundle)
	return environ.WithGitLogins(env, m.masked, outside, policy)
}
