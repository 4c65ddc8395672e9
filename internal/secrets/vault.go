// Package secrets holds a run's masked credentials. It makes their
// placeholders, and swaps each for the other in text and in streams.
package secrets

import (
	"crypto/sha256"
	"hash"
	"slices"

	"sbx/internal/fspath"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// A secret is one real value, and the placeholder of the same length.
type secret struct {
	real, fake string
	// hosts are where the real value may go.
	hosts []hostport.Pattern
	// listed is set if the mask named the hosts itself.
	listed bool
}

func (s *secret) goesTo(h hostport.Host) bool {
	return slices.ContainsFunc(s.hosts, func(p hostport.Pattern) bool { return p.MatchHost(h) })
}

// A Vault holds the real values. It does not change once it is open, but for the values that commands print and servers renew.
type Vault struct {
	// Env holds the masked variables as the command sees them. A hidden one is left out.
	Env profile.Environ
	// Files holds the copies of the masked files, by real path. A hidden one is left out.
	Files map[string]string
	// Notices say what was hidden or left in sight in place of a mask.
	Notices []profile.Notice

	policy   *profile.Policy
	secrets  []*secret
	logins   []*login
	signers  []signer
	renewals []*Renewal
	// scrubber takes out the secrets. A login is taken only out of its own sites' responses.
	scrubber Replacer
	// sum takes in all that the vault was made from.
	sum hash.Hash
}

// Open reads the secrets that policy masks, from env and from files.
func Open(policy *profile.Policy, env profile.Environ) (*Vault, error) {
	v := &Vault{Files: map[string]string{}, policy: policy, sum: sha256.New()}
	whole := map[string]*secret{}
	for _, m := range lastOfEach(policy.Credentials.MaskEnv, func(m profile.Mask) string { return m.Text }) {
		if m.Command != "" && !m.Withheld {
			if err := v.openSource(m, env); err != nil {
				return nil, err
			}
			continue
		}
		value, set := env.Lookup(m.Text)
		shown, visible, err := v.mask(m, value)
		if err != nil {
			return nil, err
		}
		if m.Withheld {
			continue
		}
		if set && visible {
			v.Env = append(v.Env, m.Text+"="+shown)
		}
		if shown != value && m.Extract == "" && !m.JWT {
			whole[m.Text] = v.secrets[len(v.secrets)-1]
		}
	}
	realPath := func(m profile.Mask) string { return fspath.RealPath(m.File.Base) }
	files := lastOfEach(policy.Credentials.MaskFiles, realPath)
	for _, m := range files {
		if err := v.maskFile(m); err != nil {
			return nil, err
		}
	}
	v.sumSecrets()
	v.openDefaults(env, whole)
	if err := v.pairAWS(whole, env); err != nil {
		return nil, err
	}
	for _, s := range v.secrets {
		v.scrubber = v.scrubber.with(reflections(s.real, s.fake)...)
	}
	// One mask's file may repeat another's secret.
	for _, m := range files {
		if shown, ok := v.Files[realPath(m)]; ok && !m.KeepDuplicates {
			v.Files[realPath(m)] = v.scrubber.Replace(shown)
		}
	}
	return v, nil
}

// lastOfEach lets the highest scope's mask of a secret replace the others.
func lastOfEach(masks []profile.Mask, name func(profile.Mask) string) []profile.Mask {
	var last []profile.Mask
	for _, m := range masks {
		last = append(slices.DeleteFunc(last, func(earlier profile.Mask) bool { return name(earlier) == name(m) }), m)
	}
	return last
}

// Serves reports whether some real value may go to h.
func (v *Vault) Serves(h hostport.Host) bool {
	return slices.ContainsFunc(v.secrets, func(s *secret) bool { return s.goesTo(h) })
}

// Injector returns what puts in the real values that may go to h.
func (v *Vault) Injector(h hostport.Host) Replacer {
	var r Replacer
	for _, s := range v.secrets {
		if s.goesTo(h) {
			r = r.with(swap{s.fake, s.real})
		}
	}
	return r
}

// Scrubber returns what takes every real value out, in each of its usual encodings.
func (v *Vault) Scrubber() Replacer {
	var swaps []swap
	for _, l := range v.logins {
		swaps = append(swaps, traces(l.real, l.fake)...)
	}
	return v.scrubber.with(swaps...)
}

// OwnScrubber is [Vault.Scrubber] for only the masks that the settings have.
func (v *Vault) OwnScrubber() Replacer { return v.scrubber }

// IsEmpty reports whether the vault has no real value, and will have none.
func (v *Vault) IsEmpty() bool { return len(v.secrets)+len(v.logins) == 0 }
