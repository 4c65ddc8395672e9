package secrets

import (
	"crypto/rand"
	"fmt"
	"strings"

	"sbx/profile"
)

// MinLength is the shortest secret that can be masked. A shorter one, or its
// placeholder, would turn up by chance in other data, which would be corrupted.
const MinLength = 8

// tokenPrefixes start the tokens of well-known services. None follows a prefix of its own.
var tokenPrefixes = []string{
	"github_pat_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-", "gldt-", "glrt-", "npm_", "pypi-", "rubygems_", "dckr_pat_", "hf_",
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_",
	"xoxb-", "xoxp-", "xoxa-", "xapp-", "AKIA", "ASIA", "AIza", "ya29.", "dop_v1_", "hvs.", "lin_api_", "shpat_", "SG.",
}

// TokenPrefix returns the well-known start of a token, or "".
func TokenPrefix(value string) string {
	for _, prefix := range tokenPrefixes {
		if strings.HasPrefix(value, prefix) && len(value) >= len(prefix)+MinLength {
			return prefix
		}
	}
	return ""
}

// placeholder keeps the length and the well-known prefix, and nothing else.
func placeholder(value string) string {
	prefix := TokenPrefix(value)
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
	case len(value) < MinLength:
		return nil, fmt.Errorf("a secret of fewer than %d bytes cannot be masked", MinLength)
	}
	return []*secret{{real: value, fake: placeholder(value)}}, nil
}
