package launch

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/internal/inspect"
	"sbx/internal/secrets"
	"sbx/profile"
)

// masks are what masked secrets and TLS termination change inside the sandbox.
// They give out no real value. The zero masks change nothing.
type masks struct {
	// copies are the masked files, by real path, and files the certificates to trust, by name.
	copies, files map[string]string
	masked        profile.Environ
	scrub         secrets.Replacer
	// downloads are set if only those are inspected.
	downloads []profile.RequestRule
	// digest is the same for masks that serve alike.
	digest string
}

// newMasks reads the secrets, and has the gateway inspect what needs it. It comes before the gateway serves anything.
func newMasks(policy *profile.Policy, outside profile.Environ, gateway *egress.Gateway, notify func(profile.Notice)) (masks, error) {
	if !policy.Inspects() {
		return masks{}, nil
	}
	vault, err := secrets.Open(policy, outside)
	if err != nil {
		return masks{}, err
	}
	for _, n := range vault.Notices {
		notify(n)
	}
	m := masks{copies: vault.Files, masked: vault.Env, scrub: vault.Scrubber(), digest: digest(vault, policy), downloads: policy.OnlyDownloads()}
	if gateway.Open() {
		m.files, err = gateway.Terminate(vault)
	}
	return m, err
}

// digestOf returns the digest that newMasks would give.
func digestOf(policy *profile.Policy, outside profile.Environ) (string, error) {
	if !policy.Inspects() {
		return "", nil
	}
	vault, err := secrets.Open(policy, outside)
	if err != nil {
		return "", err
	}
	return digest(vault, policy), nil
}

// digest also covers which tools are to trust the proxy, as that too is settled when a sandbox is built.
func digest(vault *secrets.Vault, policy *profile.Policy) string {
	var trusting []string
	for _, r := range policy.OnlyDownloads() {
		trusting = append(trusting, r.TrustedBy)
	}
	return vault.Digest() + strings.Join(slices.Compact(trusting), " ")
}

// args returns the command line, in which the caller's shell may have expanded a secret.
func (m masks) args(args []string) []string {
	var shown []string
	for _, arg := range args {
		shown = append(shown, m.scrub.Replace(arg))
	}
	return shown
}

// env completes an environment from [environ.For], in which other variables may repeat a secret. dir holds the files.
func (m masks) env(env profile.Environ, dir string) profile.Environ {
	var shown profile.Environ
	for i, pair := range slices.Concat(env, m.masked) {
		name, value, _ := strings.Cut(pair, "=")
		// What sbx sets itself, such as HTTPS_PROXY, stays as it is.
		if i < len(env) || env.Get(name) == "" {
			shown = append(shown, name+"="+m.scrub.Replace(value))
		}
	}
	if m.files == nil {
		return shown
	}
	bundle, javaStore := filepath.Join(dir, inspect.BundleFile), filepath.Join(dir, inspect.JavaStoreFile)
	if m.downloads != nil {
		return environ.WithDownloadTrust(shown, m.downloads, bundle, javaStore)
	}
	return environ.WithTrust(shown, bundle, javaStore)
}
