package profile

import (
	"errors"
	"strconv"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/settings"
	"sbx/netproxy/hostport"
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
	return fspath.Absolute(c.anchor, fspath.ExpandHome(path, c.Places.Home))
}
