package profile

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"sbx/hostport"
	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

// A ParentProxy is the proxy that allowed connections go through. Its URLs may hold a password.
type ParentProxy struct{ HTTP, HTTPS, NoProxy string }

// A MITMProxy is a proxy on a Unix socket that some hosts' connections go through.
type MITMProxy struct {
	Rule
	SocketPath string
	Hosts      []hostport.Pattern
}

// TLSTerminate says how TLS connections are inspected. Its paths are absolute.
type TLSTerminate struct {
	Rule
	// CACert and CAKey are both "" for a throwaway CA.
	CACert, CAKey   string
	ExtraCACerts    []string
	Exclude         []hostport.Pattern
	OnlyWhereNeeded bool
}

// A RequestRule is an entry that covers only some of the requests to its hosts.
type RequestRule struct {
	HostRule
	// Access is "read", "write" or "" for both.
	Access string
	// Paths are globs for decoded paths in lower case.
	Paths  []string
	When   string
	Unless []RequestException
}

// A RequestException picks out requests that a RequestRule leaves alone.
type RequestException struct {
	Hosts []hostport.Pattern
	Paths []string
	When  string
	// Mutations is nil if the file has none. An empty list is a condition too.
	Mutations []string
}

// requestKeys collects "network.allow", "network.ask" and "network.deny".
func (c *collector) requestKeys(n *settings.Network) {
	network := &c.Network
	for _, v := range n.Allow {
		r := RequestRule{Access: v.Value.Access, Paths: c.urlPaths("network.allow", v.Value.Path, v.Line), When: v.Value.When}
		for _, domain := range v.Value.Domain {
			r.Rule = c.rule("network.allow", domain, v.Line)
			readings := c.hostPatterns(r.Rule, domain, hostport.ParsePattern)
			r.Pattern = readings[len(readings)-1]
			c.joinRequests("network.allow", r, trustedOnly|lockDomains, &network.Allow, &network.AllowRequests)
		}
	}
	c.guards("network.ask", n.Ask, &network.Ask, &network.AskRequests)
	c.guards("network.deny", n.Deny, &network.Deny, &network.DenyRequests)
}

func (c *collector) guards(setting string, guards []jsonfile.At[settings.RequestGuard], whole *[]HostRule, partial *[]RequestRule) {
	for _, v := range guards {
		g := v.Value
		r := RequestRule{Access: g.Access, Paths: c.urlPaths(setting, g.Path, v.Line), When: g.When}
		for _, u := range g.Unless {
			if len(u.Domain)+len(u.Path)+len(u.When)+len(u.Mutations) == 0 {
				c.fail(c.rule(setting, "unless", v.Line), errors.New("an empty exception would undo the entry"), "give it a path or a domain")
			}
			r.Unless = append(r.Unless, RequestException{c.hostList(setting, u.Domain, v.Line), c.urlPaths(setting, u.Path, v.Line), u.When, u.Mutations})
		}
		for _, domain := range g.Domain {
			r.Rule = c.rule(setting, domain, v.Line)
			r.Reason, r.EachTime = g.Reason, g.YesLasts == "request"
			for _, r.Pattern = range c.hostPatterns(r.Rule, domain, hostport.ParseGlob) {
				c.joinRequests(setting, r, 0, whole, partial)
			}
		}
	}
}

func (c *collector) joinRequests(setting string, r RequestRule, limits limit, whole *[]HostRule, partial *[]RequestRule) {
	e := c.joinHosts(setting, r.HostRule, limits, whole)
	e.engages = c.ifAdmin(lockProxy)
	// A deny that has only a condition refuses every request, and so the connection.
	some := r.Access != "" || len(r.Paths) > 0 || len(r.Unless) > 0 || r.When != "" && setting != "network.deny"
	if some {
		e.Text += " (" + r.scope() + ")"
	}
	e.apply = func() {
		if some {
			*partial = append(*partial, r)
		} else {
			*whole = append(*whole, r.HostRule)
		}
		if r.When != "" || slices.ContainsFunc(r.Unless, RequestException.isConditional) {
			c.warn(r.Rule, `sbx cannot evaluate "when" or "mutations", and takes the stricter reading`, `pick the requests out with "access" and "path"`)
		}
	}
}

// scope says which requests the rule covers.
func (r RequestRule) scope() string {
	words := append([]string{cmp.Or(r.Access, "request") + "s"}, r.Paths...)
	if r.When != "" {
		words = append(words, "when", r.When)
	}
	if len(r.Unless) > 0 {
		words = append(words, "with exceptions")
	}
	return strings.Join(words, " ")
}

func (u RequestException) isConditional() bool { return u.When != "" || u.Mutations != nil }

func (c *collector) hostList(setting string, texts []string, line int) []hostport.Pattern {
	var patterns []hostport.Pattern
	for _, text := range texts {
		patterns = append(patterns, c.hostPatterns(c.rule(setting, text, line), text, hostport.ParseGlob)[0])
	}
	return patterns
}

// proxyKeys collects the keys that say which way allowed connections go.
func (c *collector) proxyKeys(n *settings.Network) {
	network := &c.Network
	http, socks := n.HTTPProxyPort, n.SOCKSProxyPort
	c.set("network.httpProxyPort", strconv.Itoa(int(http.Value)), http.Line, proxyPortLimits, func() { network.HTTPProxyPort = http.Value })
	c.set("network.socksProxyPort", strconv.Itoa(int(socks.Value)), socks.Line, proxyPortLimits, func() { network.SOCKSProxyPort = socks.Value })

	parent := ParentProxy(n.ParentProxy.Value)
	urls := strings.TrimSpace(redacted(parent.HTTP) + " " + redacted(parent.HTTPS))
	c.set("network.parentProxy", urls, n.ParentProxy.Line, trustedOnly, func() { network.ParentProxy = &parent })

	if v := n.MITMProxy; v.IsSet() {
		mitm := &MITMProxy{SocketPath: c.anchored(v.Value.SocketPath), Hosts: c.hostList("network.mitmProxy", v.Value.Domains, v.Line)}
		mitm.Rule = c.set("network.mitmProxy", v.Value.SocketPath, v.Line, trustedOnly, func() { network.MITMProxy = mitm }).Rule
	}
	if n.TLSTerminate.IsSet() {
		c.tlsTerminate(n.TLSTerminate.Value, n.TLSTerminate.Line)
	}
}

func (c *collector) tlsTerminate(v settings.TLSTerminate, line int) {
	const setting = "network.tlsTerminate"
	t := &TLSTerminate{CACert: c.anchored(v.CACertPath), CAKey: c.anchored(v.CAKeyPath), Exclude: c.hostList(setting, v.ExcludeDomains, line)}
	for _, path := range v.ExtraCACertPaths {
		t.ExtraCACerts = append(t.ExtraCACerts, c.anchored(path))
	}
	// The user's counts beside an srt file too: it hides the CA's key, and keeps secrets from some hosts.
	t.Rule = c.set(setting, v.CACertPath, line, c.notFromRepo(), func() { c.Network.TLSTerminate = t }).Rule
	if (v.CACertPath == "") != (v.CAKeyPath == "") {
		c.fail(t.Rule, errors.New("caCertPath and caKeyPath go together"), "leave both out for a throwaway CA")
	}
	if v.OnlyWhereNeeded {
		c.add(setting+".onlyWhereNeeded", "true", line, c.notFromRepo()|lockInspection, func() { t.OnlyWhereNeeded = true })
	}
}

// anchored makes a plain path from the source absolute. "" stays "".
func (c *collector) anchored(path string) string {
	if path == "" {
		return ""
	}
	return absolute(c.anchor, expandHome(path, c.Places.Home))
}
