package secrets

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Digest is the same for two vaults that differ only in their placeholders, so that either could stand in for the other.
func (v *Vault) Digest() string { return string(v.sum.Sum(nil)) }

// sumSecrets adds the settings' masks to the digest. It comes before the default masks, which add themselves.
func (v *Vault) sumSecrets() {
	var unmask Replacer
	for _, s := range v.secrets {
		fmt.Fprintf(v.sum, "%q %v %t\n", s.real, s.hosts, s.listed)
		unmask = unmask.with(swap{s.fake, s.real})
	}
	for _, l := range v.logins {
		unmask = unmask.with(swap{l.fake, strings.Repeat("x", len(l.fake))})
	}
	for _, pair := range v.Env {
		fmt.Fprintf(v.sum, "%q\n", unmask.Replace(pair))
	}
	for _, path := range slices.Sorted(maps.Keys(v.Files)) {
		fmt.Fprintf(v.sum, "%q %q\n", path, unmask.Replace(v.Files[path]))
	}
}
