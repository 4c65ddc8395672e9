package profile

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"sbx/internal/rules"
	"sbx/netproxy/hostport"
)

// A Request is what the rules can tell about one HTTP request.
type Request struct {
	Target hostport.Target
	Method string
	// Path is as it was sent: still encoded, and without the query.
	Path string
	// Write is set for anything but a plain GET or HEAD with no body.
	Write bool
}

func (r Request) String() string { return r.Method + " " + r.Target.String() + r.Path }

// A RequestRule is an entry that covers only some of the requests to its hosts.
type RequestRule struct {
	HostRule
	// Access is "read", "write" or "" for both.
	Access string
	// Paths are globs for decoded paths in lower case.
	Paths []string
	// Loose gives the Paths of an ask or deny the wider reach that they have in srt.
	Loose  bool
	When   string
	Unless []RequestException
	// TrustedBy is set for a preset's download: see [RequestRule.IsDownload]. It names
	// the variable through which the preset's tool comes to trust sbx's CA.
	TrustedBy string
}

// A RequestException picks out requests that a RequestRule leaves alone.
type RequestException struct {
	Hosts []hostport.Pattern
	Paths []string
	When  string
	// Mutations is nil if the file has none. An empty list is a condition too.
	Mutations []string
}

func (u RequestException) isConditional() bool { return u.When != "" || u.Mutations != nil }

// HasRequestRules reports whether any entry covers only some of its hosts' requests, or needs a look at each.
func (n *Network) HasRequestRules() bool {
	return len(n.AllowRequests)+len(n.AskRequests)+len(n.DenyRequests) > 0 || n.Exchanges.ReadsAll()
}

// Excludes reports whether connections to t must stay tunnels. A nil TLSTerminate excludes nothing.
func (s *TLSTerminate) Excludes(t hostport.Target) bool {
	return s != nil && slices.ContainsFunc(s.Exclude, func(p hostport.Pattern) bool { return p.Match(t) })
}

// JudgesRequests reports whether a connection to t may carry nothing but
// requests that pass [Network.CheckRequest].
func (n *Network) JudgesRequests(t hostport.Target) bool {
	return (n.Exchanges.NoTunnels != nil || len(n.requestRules(t)) > 0) && !n.TLSTerminate.Excludes(t)
}

func (n *Network) requestRules(t hostport.Target) []RequestRule {
	return slices.DeleteFunc(slices.Concat(n.DenyRequests, n.AskRequests, n.AllowRequests), func(r RequestRule) bool { return !r.covers(t) })
}

// CheckRequest decides about a request on a connection that was allowed. The
// order is deny, ask, allow, whatever the scope.
func (n *Network) CheckRequest(req Request) Decision {
	path, plain := plainPath(req.Path)
	for _, r := range n.requestRules(req.Target) {
		if !plain && r.namesPaths() {
			r.Reason = "the path is ambiguous"
			return Decision{Verdict: Deny, Rule: r.Rule, Hint: "send it with no dot segment, empty segment, semicolon, backslash or encoded slash"}
		}
	}
	guards := func(r RequestRule) bool { return r.guards(req, path) }
	if i := slices.IndexFunc(n.DenyRequests, guards); i >= 0 {
		return Decision{Verdict: Deny, Rule: n.DenyRequests[i].Rule, Hint: removeHint(n.DenyRequests[i].Rule)}
	}
	d := Decision{Verdict: Allow, Rule: rules.Builtin("no entry restricts the request", "")}
	if narrowed := firstCovering(n.AllowRequests, req.Target); narrowed != nil {
		d = n.listed(req.Target)
		if i := slices.IndexFunc(n.AllowRequests, func(r RequestRule) bool { return r.admits(req, path) }); i >= 0 {
			d = Decision{Verdict: Allow, Rule: n.AllowRequests[i].Rule}
		}
	}
	for _, r := range slices.Backward(n.AskRequests) {
		if guards(r) {
			d = askedUnder(r.Rule, d)
		}
	}
	return n.unlessNobodyIsAsked(d)
}

func (r RequestRule) namesPaths() bool {
	return len(r.Paths) > 0 || slices.ContainsFunc(r.Unless, func(u RequestException) bool { return len(u.Paths) > 0 })
}

// admits is for an allow entry. A condition, which sbx cannot evaluate, opens nothing.
func (r RequestRule) admits(req Request, path string) bool {
	return r.opens(req.Target) && r.When == "" && (r.Access == "" || !req.Write) && matchesPath(r.Paths, path, false)
}

// guards is for an ask or deny entry, whose condition is taken to hold.
func (r RequestRule) guards(req Request, path string) bool {
	return r.covers(req.Target) && (r.Access == "" || req.Write) && (matchesPath(r.Paths, path, true) || r.Loose && matchesLoosely(r.Paths, path)) &&
		!slices.ContainsFunc(r.Unless, func(u RequestException) bool {
			onHost := len(u.Hosts) == 0 || slices.ContainsFunc(u.Hosts, func(p hostport.Pattern) bool { return p.Match(req.Target) })
			return onHost && !u.isConditional() && matchesPath(u.Paths, path, false)
		})
}

// matchesPath reports whether one of the globs, if there are any, covers path.
// One with no wildcard covers its subtree, and so do the rest if subtrees is set.
func matchesPath(globs []string, path string, subtrees bool) bool {
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool {
		wild := strings.ContainsAny(strings.ReplaceAll(glob, `\[`, ""), "*?[")
		return doublestar.MatchUnvalidated(glob, path) || (subtrees || !wild) && doublestar.MatchUnvalidated(glob+"/**", path)
	})
}

// plainPath returns a path decoded, in lower case and with no slash at its end,
// and whether every server would read it that way.
func plainPath(sent string) (string, bool) {
	path, err := url.PathUnescape(sent)
	again, _ := url.PathUnescape(path) // some servers decode twice
	plain := err == nil && strings.HasPrefix(sent, "/") && strings.Count(path, "/") == strings.Count(sent, "/") &&
		(again == "" || again == path) && utf8.ValidString(path) && !strings.Contains(path, "//") &&
		// The last two are the letters whose lower case is ASCII though they are not.
		!strings.ContainsAny(path, "\\;?#\u212a\u0130") && !strings.ContainsFunc(path, unicode.IsControl)
	for segment := range strings.SplitSeq(path, "/") {
		plain = plain && (segment == "" || strings.Trim(segment, ". ") != "")
	}
	return strings.ToLower(strings.TrimSuffix(path, "/")), plain
}
