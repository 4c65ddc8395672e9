package secrets

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/wellknown"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// mask returns text as the command sees it, if it may see it at all.
func (v *Vault) mask(m profile.Mask, text string) (shown string, visible bool, err error) {
	spans, err := find(m, text)
	if err != nil {
		return "", false, invalid(m.Rule, err, "")
	}
	var found []*secret
	var swaps Replacer
	masked, missed := []byte(text), len(spans) == 0 && strings.TrimSpace(text) != ""
	for _, at := range spans {
		value := text[at.start:at.end]
		isValue := func(s *secret) bool { return s.real == value }
		if !slices.ContainsFunc(found, isValue) {
			made, err := disguise(m, value)
			if err != nil {
				return "", false, invalid(m.Rule, err, `hide it with "mode": "deny", or narrow "extract"`)
			}
			found = append(found, made...)
		}
		if i := slices.IndexFunc(found, isValue); i >= 0 {
			copy(masked[at.start:], found[i].fake)
		} else {
			missed = true
		}
	}
	if missed {
		if visible, err := v.noMatch(m); !visible {
			return text, false, err
		}
	}
	for _, s := range found {
		s.hosts, s.listed = v.hostsFor(m), m.InjectHosts != nil
		swaps = swaps.with(swap{s.real, s.fake})
	}
	v.secrets = append(v.secrets, found...)
	if m.KeepDuplicates {
		return string(masked), true, nil
	}
	return swaps.Replace(string(masked)), true, nil
}

func (v *Vault) noMatch(m profile.Mask) (visible bool, err error) {
	why := "extract matches nothing"
	if m.Claims != nil {
		why = "a value is not a JWT with one of maskClaims"
	} else if m.JWT {
		why = "a value is not a JWT"
	}
	switch m.OnExtractNoMatch {
	case "error":
		return false, invalid(m.Rule, errors.New(why), "")
	case "warn":
		v.Notices = append(v.Notices, profile.Notice{Text: fmt.Sprintf("warning: %v is NOT masked: %s", m.Rule, why)})
		return true, nil
	case "":
		v.noteHidden(m, errors.New(why))
	}
	return false, nil
}

func (v *Vault) noteHidden(m profile.Mask, why error) {
	v.Notices = append(v.Notices, profile.Notice{Text: fmt.Sprintf("%v is hidden, not masked: %v", m.Rule, why)})
}

func invalid(rule profile.Rule, err error, hint string) error {
	return &profile.Error{Err: fmt.Errorf("%v: %w", rule, err), Hint: hint}
}

// hostsFor returns where the real values of a mask may go: by default, to the hosts
// that the settings list. One that a person allows when asked gets no secret.
func (v *Vault) hostsFor(m profile.Mask) (hosts []hostport.Pattern) {
	if m.Withheld {
		return nil
	} else if m.InjectHosts != nil {
		return m.InjectHosts
	}
	n := &v.policy.Network
	for _, r := range n.Allow {
		if !r.OpensOnlyRequests() {
			hosts = append(hosts, r.Pattern)
		}
	}
	for _, r := range n.AllowRequests {
		if !r.IsDownload() && !r.OpensOnlyRequests() {
			hosts = append(hosts, r.Pattern)
		}
	}
	return hosts
}

// placeholder keeps the length and the well-known prefix, and nothing else.
func placeholder(value string) string {
	prefix := wellknown.TokenPrefix(value)
	return prefix + randomText(len(value)-len(prefix))
}

// randomText has only capitals and digits, which no quoting or encoding changes.
func randomText(n int) string {
	var b strings.Builder
	for b.Len() < n {
		b.WriteString(rand.Text())
	}
	return b.String()[:n]
}

// disguise returns the secrets in a value that m has picked out: itself first, then any parts.
func disguise(m profile.Mask, value string) ([]*secret, error) {
	switch {
	case m.JWT:
		return disguiseJWT(value, m.Claims), nil
	case len(value) < wellknown.MinLength:
		return nil, fmt.Errorf("a secret of fewer than %d bytes cannot be masked", wellknown.MinLength)
	}
	return []*secret{{real: value, fake: placeholder(value)}}, nil
}
