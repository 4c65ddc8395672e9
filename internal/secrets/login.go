package secrets

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"sbx/internal/wellknown"
	"sbx/netproxy/hostport"
)

// A login is a secret that only ever signs in: that of a default mask, or one that a command prints. Nobody
// has chosen to have it put in request bodies, where a placeholder that a model has merely quoted would
// publish it, or hand it to that model. As it goes only in headers, its placeholder can have any length.
type login struct {
	secret
	sites []site
	// signs is set for a key that makes signatures or other tokens, and never travels in a header.
	signs bool
	// source, if set, gives the real value.
	source *source
	// issued, if set, is the real value that a [Renewal] last got.
	issued atomic.Pointer[string]
}

type site struct {
	hostport.Pattern
	plain bool
}

// shortestPlaceholder is long enough never to be in a header by chance.
const shortestPlaceholder = 16

func newLogin(value string, sites []wellknown.Site) *login {
	l := &login{secret: secret{real: value, fake: placeholder(value), listed: true}}
	l.fake += randomText(max(0, shortestPlaceholder-len(l.fake)))
	for _, s := range sites {
		if pattern, err := hostport.ParsePattern(s.Host); err == nil { // a host that is none leads nowhere
			l.sites, l.hosts = append(l.sites, site{pattern, s.Plain}), append(l.hosts, pattern)
		}
	}
	return l
}

// traces returns the swaps that take value out of other text. A short password is likely a word, and has none.
func traces(value, fake string) []swap {
	if len(value) < shortestPlaceholder && !wellknown.LooksRandom(value) {
		return nil
	}
	return reflections(value, (fake + strings.Repeat("_", len(value)))[:len(value)])
}

// siteFor returns the site that t is, or nil. A forwarded port does not show by which name the client reached it.
func (l *login) siteFor(t hostport.Target) *site {
	hosts := []hostport.Host{t.Host}
	if t.Host.IsSelf() {
		hosts = hostport.Self()
	}
	var found *site
	for i, s := range l.sites {
		if (found == nil || s.plain) && slices.ContainsFunc(hosts, func(h hostport.Host) bool { return s.Match(hostport.Target{Host: h, Port: t.Port}) }) {
			found = &l.sites[i]
		}
	}
	return found
}

func (v *Vault) isLogin(s *secret) bool {
	return slices.ContainsFunc(v.logins, func(l *login) bool { return &l.secret == s })
}

// SignsIn reports whether some login may go to t.
func (v *Vault) SignsIn(t hostport.Target) bool {
	return slices.ContainsFunc(v.logins, func(l *login) bool { return l.siteFor(t) != nil })
}

// SignIn puts real values in place of the logins' placeholders, in the headers that carry credentials. It returns
// what takes every secret out of the response. An error is a *[profile.Error], and refuses the request.
func (v *Vault) SignIn(ctx context.Context, h http.Header, to hostport.Target, secure bool) (scrub Replacer, err error) {
	scrub = v.scrubber
	for _, l := range v.logins {
		s := l.siteFor(to)
		if s == nil {
			continue
		}
		value := l.real
		if l.source != nil {
			value = l.source.known()
		} else if issued := l.issued.Load(); issued != nil {
			value = *issued
		}
		if !l.signs && (secure || s.plain || v.policy.Credentials.PlaintextInject) {
			for _, field := range fieldsWith(h, l.fake) {
				if l.source != nil {
					if value, err = l.source.get(ctx); err != nil {
						return scrub, err
					}
				}
				scrub = scrub.with(field.replace(l.fake, value)...)
			}
		}
		scrub = scrub.with(traces(value, l.fake)...)
	}
	return scrub, nil
}

// SignsInPlainly reports whether the user's own URL for t is plain HTTP.
func (v *Vault) SignsInPlainly(t hostport.Target) bool {
	return slices.ContainsFunc(v.logins, func(l *login) bool { s := l.siteFor(t); return s != nil && s.plain })
}

// Rejected is told that a server has not accepted a request's login. One that came from a command may have expired.
func (v *Vault) Rejected(h http.Header, by hostport.Target) {
	for _, l := range v.logins {
		if l.source != nil && l.siteFor(by) != nil && len(fieldsWith(h, l.fake)) > 0 {
			l.source.doubt()
		}
	}
}

// A field is one value of a header.
type field struct {
	value *string
	// basic is the decoded login, if it is Basic authentication.
	basic string
}

// fieldsWith returns the credentials that hold text. A server may store or show any other header.
func fieldsWith(h http.Header, text string) (fields []field) {
	for name, values := range h {
		name = strings.ToLower(name)
		if !strings.Contains(name, "auth") && !strings.HasSuffix(name, "token") && !strings.HasSuffix(name, "key") || strings.Contains(name, "-meta-") || strings.Contains(name, "idempotency") {
			continue
		}
		for i, value := range values {
			if login, _ := BasicLogin(value); strings.Contains(value, text) {
				fields = append(fields, field{value: &values[i]})
			} else if strings.Contains(login, text) {
				fields = append(fields, field{&values[i], login})
			}
		}
	}
	return fields
}

// replace returns a swap for the encoded login, in case the server quotes it.
func (f field) replace(fake, real string) []swap {
	if f.basic == "" {
		*f.value = strings.ReplaceAll(*f.value, fake, real)
		return nil
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(f.basic, fake, real)))
	*f.value = "Basic " + encoded
	return []swap{{encoded, strings.Repeat("A", len(encoded))}}
}

// BasicLogin returns "USER:PASSWORD" and its encoding, if a header's value is Basic authentication.
func BasicLogin(value string) (login, encoded string) {
	scheme, encoded, _ := strings.Cut(value, " ")
	encoded = strings.TrimSpace(encoded)
	if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil && strings.EqualFold(scheme, "Basic") {
		return string(decoded), encoded
	}
	return "", ""
}
