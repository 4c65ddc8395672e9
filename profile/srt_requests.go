package profile

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
	"sbx/netproxy/hostport"
)

// The Keys of srt's entries that open requests.
const (
	srtAllowRead  = "network.allowRead"
	srtAllowWrite = "network.allowWrite"
)

// srtCondition stands for a "when", which only a callback of srt's library can judge.
const srtCondition = "a condition holds"

// Exchanges holds what an srt file asks of every connection, whatever its host. It is fixed when a sandbox is built.
type Exchanges struct {
	// NoTunnels, if set, is the rule that refuses all but the HTTP that sbx can read.
	NoTunnels *Rule
	// MatchHost refuses a request that names another host than its connection, as inspection always does.
	MatchHost bool
	// StripHeaders are the response headers that the command never gets, as [FoldHeader] spells them.
	StripHeaders []string
	// MaxTunnels bounds the TLS connections that are terminated at once, and HandshakeTimeout their start. 0 is the default.
	MaxTunnels       int
	HandshakeTimeout time.Duration
}

// ReadsAll reports whether the HTTP to every host must be inspected.
func (x *Exchanges) ReadsAll() bool {
	return x.NoTunnels != nil || x.MatchHost || len(x.StripHeaders) > 0
}

// FoldHeader returns one spelling for the names that some server or client takes for the same.
func FoldHeader(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", "-"), ".", "-")
}

// srtNetworkKeys collects the keys under "network" that only srt has.
func (c *collector) srtNetworkKeys(n *settings.SRTNetwork) {
	network, exchanges := &c.Network, &c.Network.Exchanges
	c.srtGrants(srtAllowRead, "read", n.AllowRead)
	c.srtGrants(srtAllowWrite, "", n.AllowWrite)
	restricting := len(c.Entries)
	c.srtRestrictions("network.askRead", "", n.AskRead, "network.ask", &network.Ask, &network.AskRequests)
	c.srtRestrictions("network.askWrite", "write", n.AskWrite, "network.ask", &network.Ask, &network.AskRequests)
	c.srtRestrictions("network.denyRead", "", n.DenyRead, "network.deny", &network.Deny, &network.DenyRequests)
	c.srtRestrictions("network.denyWrite", "write", n.DenyWrite, "network.deny", &network.Deny, &network.DenyRequests)

	c.latch("network.refuseOpaqueTunnels", n.RefuseOpaqueTunnels, 0, &exchanges.NoTunnels)
	if v := n.RequireHostMatch; v.Value {
		c.add("network.requireHostMatch", "true", v.Line, 0, func() { exchanges.MatchHost = true })
	}
	for _, v := range n.StripResponseHeaders {
		c.add("network.stripResponseHeaders", v.Value, v.Line, 0, func() { exchanges.StripHeaders = append(exchanges.StripHeaders, FoldHeader(v.Value)) })
	}
	if len(c.Entries) > restricting && (n.HTTPProxyPort.IsSet() || n.SOCKSProxyPort.IsSet()) {
		c.fail(c.Entries[restricting].Rule, errors.New("sbx cannot enforce it on what goes through your own proxy"), "remove httpProxyPort and socksProxyPort, or have that proxy enforce it")
	}
	limits := n.TLSTerminate.Value
	exchanges.MaxTunnels, exchanges.HandshakeTimeout = limits.MaxTunnels, time.Duration(limits.HandshakeTimeoutMS)*time.Millisecond

	c.unused("network.ruleCallbacks", n.RuleCallbacks.Line)
	c.unused("network.allowPlaintextHeaderSet", n.AllowPlaintextHeaderSet.Line)
	c.unused("network.ambiguousRequestTarget", n.AmbiguousRequestTarget.Line)
}

// srtRequests reads "HOST/PATH" into a rule for each reading of the host.
func (c *collector) srtRequests(key, text string, line int, parse func(string) (hostport.Pattern, error)) (readings []RequestRule) {
	rule := c.rule(key, text, line)
	if rule.Key = key; strings.Contains(text, "://") { // the last word alone would be taken for the file system's list
		rule.Text = redacted(text)
		c.fail(rule, errors.New("a URL stands where a host and a path belong"), "leave out the scheme")
	}
	host, path, _ := strings.Cut(text, "/")
	path, err := url.PathUnescape(path)
	if err != nil {
		c.fail(rule, err, "")
	}
	var paths []string
	if names := strings.FieldsFunc(strings.ToLower(path), func(r rune) bool { return r == '/' }); len(names) > 0 {
		glob := strings.NewReplacer(`\`, `\\`, "{", `\{`, "}", `\}`, "[!", "[\x00!", "[^", "[\x00^").Replace("/" + strings.Join(names, "/"))
		if paths = []string{glob}; !doublestar.ValidatePattern(glob) {
			c.fail(rule, errors.New("the path is not a valid glob"), `write [[] for a "["`)
		}
	}
	for _, pattern := range c.hostPatterns(rule, host, parse) {
		readings = append(readings, RequestRule{HostRule: HostRule{rule, pattern}, Paths: paths})
	}
	return readings
}

func (c *collector) srtGrants(key, access string, grants []jsonfile.At[settings.SRTGrant]) {
	network := &c.Network
	for _, v := range grants {
		for _, text := range v.Value.Path {
			readings := c.srtRequests(key, text, v.Line, hostport.ParsePattern)
			r := readings[len(readings)-1]
			if v.Value.When.IsSet() { // srt refuses a request whose condition it cannot judge, whatever else allows it
				r.When = srtCondition
				c.joinRequests("network.deny", r, 0, &network.Deny, &network.DenyRequests)
			}
			r.Access = access
			c.joinRequests("network.allow", r, trustedOnly|lockDomains, &network.Allow, &network.AllowRequests)
		}
	}
}

func (c *collector) srtRestrictions(key, access string, list []jsonfile.At[settings.SRTRestriction], setting string, whole *[]HostRule, partial *[]RequestRule) {
	for _, v := range list {
		var unless []RequestException
		for _, u := range v.Value.Unless {
			if u.When.IsSet() {
				unless = append(unless, RequestException{When: srtCondition})
				continue
			} else if u.Path == nil {
				c.fail(c.rule(key, "unless", v.Line), errors.New("an empty exception would undo the entry"), "give it a path")
			}
			for _, text := range u.Path {
				readings := c.srtRequests(key, text, v.Line, hostport.ParsePattern)
				r := readings[len(readings)-1]
				unless = append(unless, RequestException{Hosts: []hostport.Pattern{r.Pattern}, Paths: r.Paths})
			}
		}
		for _, text := range v.Value.Path {
			for _, r := range c.srtRequests(key, text, v.Line, hostport.ParseGlob) {
				r.Access, r.Unless, r.Loose, r.Reason, r.EachTime = access, unless, true, v.Value.Reason, v.Value.YesLasts == "request"
				if v.Value.When.IsSet() {
					r.When = srtCondition
				}
				c.joinRequests(setting, r, 0, whole, partial)
			}
		}
	}
}

// matchesLoosely is [matchesPath] for srt's restrictions. There a "*" crosses slashes, and since
// many servers route "/a.json" and "/a;b" as "/a", a path also covers those.
func matchesLoosely(globs []string, path string) bool {
	const slash = "\x01" // no plain path holds one, and to the matcher it is a letter like any other
	flatten := strings.NewReplacer("**/", "{,*"+slash+"}", "/", slash)
	path = strings.ReplaceAll(path, "/", slash)
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool {
		glob = flatten.Replace(strings.TrimSuffix(glob, "/**")) + "{,[" + slash + ".;]*}"
		// The request's closing slash has been dropped, and "/a/*" covers "/a/".
		return doublestar.MatchUnvalidated(glob, path) || doublestar.MatchUnvalidated(glob, path+slash)
	})
}

// OpensOnlyRequests reports whether the entry is one of srt's network.allowRead or allowWrite, whose hosts get no masked secret by default.
func (r HostRule) OpensOnlyRequests() bool { return r.Key == srtAllowRead || r.Key == srtAllowWrite }
