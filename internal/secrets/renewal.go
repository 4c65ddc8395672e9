package secrets

import (
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"sbx/internal/wellknown"
	"sbx/netproxy/hostport"
)

// A Renewal trades an OAuth refresh token for an access token (RFC 6749, section 6) and shows the command neither.
// The command has no say in the request but for the client's name, since it could ask for an answer in a form that sbx cannot read.
type Renewal struct {
	// path is that of the token endpoint, on the refresh token's one site.
	path            string
	refresh, access *login
}

// addRenewal returns the placeholder of a refresh token.
func (v *Vault) addRenewal(s wellknown.Secret) string {
	host, path, _ := strings.Cut(s.RenewsAt, "/")
	r := &Renewal{"/" + path, newLogin(s.Value, []wellknown.Site{{Host: host}}), newLogin(strings.Repeat("x", unknownPlaceholder), s.Sites)}
	r.refresh.signs, r.access.real = true, ""
	v.logins, v.renewals = append(v.logins, r.refresh, r.access), append(v.renewals, r)
	return r.refresh.fake
}

// RenewalAt returns the renewal whose token endpoint this is, or nil.
func (v *Vault) RenewalAt(t hostport.Target, path string) *Renewal {
	for _, r := range v.renewals {
		if r.path == path && r.refresh.siteFor(t) != nil {
			return r
		}
	}
	return nil
}

// Request returns the form to send in place of the command's, or "" if that does not have the refresh token's placeholder.
func (r *Renewal) Request(form string) string {
	given, _ := url.ParseQuery(form) // a broken field is left out
	if given.Get("refresh_token") != r.refresh.fake {
		return ""
	}
	return url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {r.refresh.real}, "client_id": given["client_id"], "client_secret": given["client_secret"],
	}.Encode()
}

// Response keeps the access token in a server's answer, and returns an answer with its placeholder and no other token.
func (r *Renewal) Response(body []byte) ([]byte, error) {
	var answer struct {
		Token       string      `json:"access_token,omitempty"`
		Type        string      `json:"token_type,omitempty"`
		Life        json.Number `json:"expires_in,omitempty"`
		Scope       string      `json:"scope,omitempty"`
		Error       string      `json:"error,omitempty"`
		Description string      `json:"error_description,omitempty"`
	}
	if json.Unmarshal(body, &answer) != nil { // its error could quote a token
		return nil, errors.New("the answer to a renewal of the sign-in is not OAuth's JSON")
	}
	if answer.Token != "" {
		r.access.issued.Store(new(answer.Token))
		answer.Token = r.access.fake
	}
	return json.Marshal(answer)
}
