package profile

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"sbx/internal/settings"
	"sbx/netproxy/hostport"
)

const (
	settingAllowHosts = "network.allowedDomains"
	settingPublish    = "network.publish"
	settingDenyHosts  = "network.deniedDomains"

	allowHostLimits = widens | lockAdmin | lockStrict | lockDomains
	proxyPortLimits = allowHostLimits | lockProxy
)

// networkKeys collects the keys under "network".
func (c *collector) networkKeys(n *settings.Network) {
	network := &c.Network
	for _, v := range n.AllowedDomains {
		c.allowHost(settingAllowHosts, c.rule(settingAllowHosts, v.Value, v.Line), v.Value, allowHostLimits)
	}
	for _, v := range n.DeniedDomains {
		rule := c.rule(settingDenyHosts, v.Value, v.Line)
		rule.Reason = n.DeniedDomainReasons[v.Value]
		c.denyHost(rule, v.Value)
	}
	for _, v := range n.DeniedResolvedAddresses {
		rule := c.rule("network.deniedResolvedAddresses", v.Value, v.Line)
		pattern, err := hostport.ParsePattern(v.Value)
		if err != nil || !pattern.IsAddress() {
			c.fail(rule, errors.New("not an IP address or a range"), "")
		}
		c.joinHosts("network.deniedResolvedAddresses", HostRule{rule, pattern}, 0, &network.DeniedAddresses)
	}
	for _, v := range n.AllowLocalPorts {
		port := strconv.Itoa(int(v.Value))
		c.allowHost("network.allowLocalPorts", c.rule("network.allowLocalPorts", port, v.Line), "localhost:"+port, trustedOnly|lockLocalPorts)
	}
	for _, v := range n.Publish {
		c.add(settingPublish, strconv.Itoa(int(v.Value)), v.Line, widens|lockAdmin, func() { network.Publish = append(network.Publish, v.Value) })
	}
	c.requestKeys(n)

	c.latch("network.strictAllowlist", n.StrictAllowlist, c.notFromRepo(), &network.Strict).engages = lockStrict | lockLocalPorts
	only := c.adminSwitch("network.allowManagedDomainsOnly", n.AllowManagedDomainsOnly, adminRequired|lockDomains|lockLocalPorts)
	if n.AllowManagedDomainsOnly.Value {
		only.apply = func() { network.ManagedOnly = &only.Rule }
	}

	c.pathList(settingSockets, n.AllowUnixSockets)
	c.toggle("network.allowAllUnixSockets", n.AllowAllUnixSockets, true, widens|lockAdmin, &c.Isolation.AllUnixSockets)
	binding := c.toggle("network.allowLocalBinding", n.AllowLocalBinding, true, widens|lockAdmin, &c.Isolation.LocalBinding)
	if !n.AllowLocalBinding.Value {
		binding.engages = c.ifManaged(lockLocalPorts)
	}
	c.texts("network.allowMachLookup", n.AllowMachLookup, widens|lockAdmin, &c.Isolation.MachLookup)

	c.proxyKeys(n)
	c.managedSection("network", *n, lockInspection)
	c.unused("network.covers", n.Covers.Line)
	c.unused("network.trustGitOverSsh", n.TrustGitOverSSH.Line)
	c.unused("network.filterRequest", n.FilterRequest.Line)
}

func (c *collector) allowHost(setting string, rule Rule, text string, limits limit) {
	readings := c.hostPatterns(rule, text, hostport.ParsePattern)
	c.joinHosts(setting, HostRule{rule, readings[len(readings)-1]}, limits, &c.Network.Allow)
}

func (c *collector) denyHost(rule Rule, text string) {
	for _, pattern := range c.hostPatterns(rule, text, hostport.ParsePattern) {
		c.joinHosts(settingDenyHosts, HostRule{rule, pattern}, 0, &c.Network.Deny).engages = c.ifAdmin(lockProxy)
	}
}

func (c *collector) joinHosts(setting string, r HostRule, limits limit, rules *[]HostRule) *Entry {
	e := c.join(setting, r.Rule, limits, func() { *rules = append(*rules, r) })
	e.hosts = &r.Pattern
	return e
}

// hostPatterns returns every reading of an entry. "::1:443" has two: an
// address, and last, an address with a port.
func (c *collector) hostPatterns(rule Rule, text string, parse func(string) (hostport.Pattern, error)) []hostport.Pattern {
	pattern, err := parse(text)
	if err != nil {
		if host := hostOfURL(text); host != "" {
			rule.Text = redacted(rule.Text)
			c.fail(rule, errors.New("a URL stands where a host belongs"), "write "+strconv.Quote(host))
		} else if suffix, ok := strings.CutPrefix(text, "."); ok {
			c.fail(rule, err, "for its subdomains, write "+strconv.Quote("*."+suffix))
		} else if strings.ContainsAny(strings.TrimSpace(text), ", ") {
			c.fail(rule, err, "give each host an entry, or a flag, of its own")
		}
		c.fail(rule, err, "")
	}
	readings := []hostport.Pattern{pattern}
	if addr, err := netip.ParseAddr(text); err == nil && addr.Is6() {
		i := strings.LastIndexByte(text, ':')
		if withPort, err := parse(net.JoinHostPort(text[:i], text[i+1:])); err == nil && withPort.IsAddress() {
			readings = append(readings, withPort)
		}
	}
	return readings
}

func (c *collector) hostList(setting string, texts []string, line int) []hostport.Pattern {
	var patterns []hostport.Pattern
	for _, text := range texts {
		patterns = append(patterns, c.hostPatterns(c.rule(setting, text, line), text, hostport.ParseGlob)[0])
	}
	return patterns
}

// hostOfURL returns the host of a URL, with or without its scheme, or "".
func hostOfURL(text string) string {
	if !strings.Contains(text, "/") {
		return ""
	} else if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	return u.Host
}

// redacted returns a URL without the user and password that it may hold.
func redacted(text string) string {
	i := strings.LastIndexByte(text, '@')
	if i < 0 {
		return text
	}
	if scheme, _, ok := strings.Cut(text[:i], "://"); ok {
		return scheme + "://***" + text[i:]
	}
	return "***" + text[i:]
}
