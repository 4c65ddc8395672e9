package profile

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
	"sbx/netproxy/hostport"
)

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
			for _, pattern := range c.hostPatterns(r.Rule, domain, hostport.ParseGlob) {
				r.Pattern = pattern
				c.joinRequests(setting, r, 0, whole, partial)
			}
		}
	}
}

func (c *collector) joinRequests(setting string, r RequestRule, limits limit, whole *[]HostRule, partial *[]RequestRule) *Entry {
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
	return e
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

// urlPaths turns the paths of an entry into globs, in which only stars are special.
func (c *collector) urlPaths(setting string, texts []string, line int) []string {
	var globs []string
	for _, text := range texts {
		written := text
		if strings.HasPrefix(text, "*") {
			written = "/" + text
		}
		path, plain := plainPath(written)
		if !plain {
			c.fail(c.rule(setting, redacted(text), line), errors.New("not a plain URL path"), `it starts with "/", and has no query, dot segment or encoded slash`)
		}
		globs = append(globs, strings.NewReplacer("[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace(path))
	}
	return globs
}
