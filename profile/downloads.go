package profile

import (
	"slices"
	"strings"

	"sbx/netproxy/hostport"
)

// downloads are where a preset's registry redirects to. Anyone can publish on
// those hosts, so only reads of these paths are opened, which takes TLS termination.
type downloads struct {
	// URLs are each a host and a path, over HTTPS.
	URLs []string `json:"urls"`
	// TrustedBy is the variable through which the preset's tool comes to trust sbx's CA.
	TrustedBy string `json:"trustedBy"`
}

// GradleOptions is the one TrustedBy that holds options for a JVM. The others name a bundle.
const GradleOptions = "GRADLE_OPTS"

// downloadKeys collects a preset's downloads. They count wherever its allowedDomains do.
func (c *collector) downloadKeys(d downloads) {
	for _, url := range d.URLs {
		host, path, _ := strings.Cut(url, "/")
		r := RequestRule{Access: "read", Paths: c.urlPaths("network.allow", []string{"/" + path}, 0), TrustedBy: d.TrustedBy}
		r.Rule = c.rule("network.allow", host, 0)
		r.Pattern = c.hostPatterns(r.Rule, host+":443", hostport.ParsePattern)[0]
		c.joinRequests("network.allow", r, allowHostLimits, &c.Network.Allow, &c.Network.AllowRequests).download = true
	}
}

// IsDownload reports whether r is one of a preset's downloads, and not an entry that somebody wrote.
func (r RequestRule) IsDownload() bool { return r.TrustedBy != "" }

// dropNeedlessDownloads keeps a preset from narrowing a host that another entry opens whole.
func (n *Network) dropNeedlessDownloads() {
	n.AllowRequests = slices.DeleteFunc(n.AllowRequests, func(r RequestRule) bool {
		host, _ := r.Pattern.Host()
		t := hostport.Target{Host: host, Port: r.Pattern.Port()}
		return r.IsDownload() && slices.ContainsFunc(n.Allow, func(whole HostRule) bool { return whole.opens(t) })
	})
}

// OnlyDownloads returns the presets' downloads if nothing else is inspected, and else nil.
// Then only their tools need to trust sbx's CA, and the rest keep their own certificates.
func (p *Policy) OnlyDownloads() []RequestRule {
	others := *p
	others.Network.AllowRequests = slices.DeleteFunc(slices.Clone(p.Network.AllowRequests), RequestRule.IsDownload)
	if others.Inspects() {
		return nil
	}
	return p.Network.AllowRequests
}
