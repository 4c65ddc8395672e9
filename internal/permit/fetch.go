package permit

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"sbx/internal/permrule"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// decideFetch judges a URL by the WebFetch rules and the sandbox's host lists.
func (j *Judge) decideFetch(c Call) Decision {
	to, err := destination(c.Subject)
	if err != nil {
		return builtin(profile.Deny, "the URL cannot be read: "+err.Error(), "")
	}
	byDomain := func(list permrule.List) *profile.Rule {
		return find(j.rules(list), func(r profile.PermissionRule) bool {
			domain, ok := permrule.Rule{Tool: r.Tool, Content: r.Content}.Domain()
			if host, err := hostport.ParseHost(domain); err == nil {
				domain = host.String()
			}
			return ok && matchesDomain(domain, to.Host.String())
		})
	}
	if r := cmp.Or(j.whole(permrule.Deny, c), byDomain(permrule.Deny)); r != nil {
		return byRule(profile.Deny, r, "")
	}
	host := j.Policy.Network.CheckConnect(to)
	allow, askAll := byDomain(permrule.Allow), j.whole(permrule.Ask, c)
	if j.Policy.Permissions.WebFetchAllowsSkipAsk && allow != nil && askAll != nil && allow.Scope == profile.ScopeManaged && askAll.Scope == profile.ScopeManaged {
		askAll = nil
	}
	allow = cmp.Or(allow, j.whole(permrule.Allow, c))
	switch ask := cmp.Or(askAll, byDomain(permrule.Ask)); {
	case host.Verdict == profile.Deny:
		return Decision{Decision: host}
	case ask != nil:
		return byRule(profile.Ask, ask, "")
	case host.Verdict == profile.Ask && (allow == nil || host.Rule.Scope != profile.ScopeBuiltin):
		host.Hint = "allow it with the rule WebFetch(domain:" + to.Host.String() + ")"
		return Decision{Decision: host}
	case allow != nil:
		return byRule(profile.Allow, allow, "")
	}
	return j.fallBack(c, unsettled(noRule, ""))
}

func destination(address string) (hostport.Target, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	switch {
	case err != nil:
		return hostport.Target{}, errors.Unwrap(err) // without the URL, which may hold a password
	case u.Scheme == "https":
		return hostport.Parse(u.Host, 443)
	case u.Scheme == "http":
		return hostport.Parse(u.Host, 80)
	}
	return hostport.Target{}, errors.New("it must start with http:// or https://")
}

// matchesDomain compares a WebFetch rule's pattern with a host's name.
func matchesDomain(pattern, host string) bool {
	pattern = strings.TrimSuffix(strings.ToLower(pattern), ".")
	if pattern == "*" {
		return true
	}
	rest, below := strings.CutPrefix(pattern, "*.")
	want, labels := strings.Split(rest, "."), strings.Split(host, ".")
	extra := len(labels) - len(want)
	if extra < 0 || below != (extra > 0) {
		return false
	}
	for i, label := range labels[extra:] {
		if !wildcard(want[i], label) {
			return false
		}
	}
	return true
}
