package report

import (
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// Fix returns the grant that would let a refused access through, if only a default or a question stands in its way.
func (e Event) Fix(policy *profile.Policy) (g profile.Grant, ok bool) {
	switch {
	case e.Allowed():
	case e.IsSocket():
		return policy.OfferPath(profile.GrantSocket, e.Target, e.Decision)
	case e.Op == Read:
		return policy.OfferPath(profile.GrantRead, e.Target, e.Decision)
	case e.Op == Write:
		return policy.OfferPath(profile.GrantWrite, e.Target, e.Decision)
	case e.Op == Connect, e.Op == Resolve:
		if t, err := hostport.Parse(e.Target, 443); err == nil {
			return policy.Network.OfferHost(t, e.Decision)
		}
	}
	return g, false
}
