package secrets

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
)

// Digest is the same for two vaults that differ only in their placeholders, so that either could stand in for the other.
func (v *Vault) Digest() string {
	sum, unmask := sha256.New(), Replacer{}
	for _, s := range v.secrets {
		fmt.Fprintf(sum, "%q %v\n", s.real, s.hosts)
		unmask = unmask.with(swap{s.fake, s.real})
	}
	for _, pair := range v.Env {
		fmt.Fprintf(sum, "%q\n", unmask.Replace(pair))
	}
	for _, path := range slices.Sorted(maps.Keys(v.Files)) {
		fmt.Fprintf(sum, "%q %q\n", path, unmask.Replace(v.Files[path]))
	}
	return string(sum.Sum(nil))
}
