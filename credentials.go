package sbx

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/environ"
	"sbx/internal/inspect"
	"sbx/internal/secrets"
	"sbx/profile"
)

// A disguise is what masks and TLS termination change inside the sandbox. It
// gives out no real value. The zero disguise changes nothing.
type disguise struct {
	// copies are the masked files, by real path.
	copies map[string]string
	// files must appear in dir, by name, where no sandbox can write or replace them.
	files map[string]string
	dir   string

	masked profile.Environ
	scrub  secrets.Replacer
}

// disguise reads the masked secrets, and has the gateway inspect what needs it.
// It comes before the gateway serves anything.
func (r *run) disguise(filesDir string) (disguise, error) {
	if !r.policy.Inspects() {
		return disguise{}, nil
	}
	vault, err := secrets.Open(r.policy, r.environ())
	if err != nil {
		return disguise{}, err
	}
	for _, n := range vault.Notices {
		r.notify(n)
	}
	d := disguise{copies: vault.Files, dir: filesDir, masked: vault.Env, scrub: vault.Scrubber()}
	if r.gateway.Open() {
		d.files, err = r.gateway.Terminate(vault)
	}
	return d, err
}

// args returns the command line, in which the caller's shell may have expanded a secret.
func (d disguise) args(args []string) []string {
	var shown []string
	for _, arg := range args {
		shown = append(shown, d.scrub.Replace(arg))
	}
	return shown
}

// env completes an environment from [environ.For], in which other variables may repeat a secret.
func (d disguise) env(env profile.Environ) profile.Environ {
	var shown profile.Environ
	for i, pair := range slices.Concat(env, d.masked) {
		name, value, _ := strings.Cut(pair, "=")
		// What sbx sets itself, such as HTTPS_PROXY, stays as it is.
		if i < len(env) || env.Get(name) == "" {
			shown = append(shown, name+"="+d.scrub.Replace(value))
		}
	}
	if d.files == nil {
		return shown
	}
	return environ.WithTrust(shown, filepath.Join(d.dir, inspect.BundleFile), filepath.Join(d.dir, inspect.JavaStoreFile))
}
