package profile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/netproxy/hostport"
)

// An Action is something that a command may try.
type Action string

// The actions.
const (
	ActionRead    Action = "read"
	ActionWrite   Action = "write"
	ActionConnect Action = "connect"
)

// An Explanation is a Decision, with what a person needs to act on it.
type Explanation struct {
	Action Action `json:"action"`
	// Target is the real path, or host:port.
	Target string `json:"target"`
	Decision
	// Ignored are the entries that name the target but do not count.
	Ignored []*Entry `json:"ignored,omitempty"`
}

// Explain decides about a path, or for ActionConnect about a host, a host:port,
// a URL or a Unix socket's path. A bare host means port 443. To read or write a URL is to send it a request.
func (p *Policy) Explain(action Action, target string) (Explanation, error) {
	switch {
	case target == "":
		return Explanation{Action: action}, errors.New("the target is empty")
	case action == ActionConnect && NamesSocket(target):
		return Explanation{Action: action, Target: fspath.RealPath(p.fromDir(target)), Decision: p.CheckSocket(target)}, nil
	case action == ActionConnect:
		return p.explainConnect(target)
	case action != ActionRead && action != ActionWrite:
		actions := []string{string(ActionRead), string(ActionWrite), string(ActionConnect)}
		hint := cmp.Or(jsonfile.DidYouMean(string(action), actions), "it is read, write or connect")
		return Explanation{Action: action}, &Error{fmt.Errorf("unknown action %q", action), hint}
	case strings.HasPrefix(target, "https://"), strings.HasPrefix(target, "http://"):
		return p.explainRequest(action, target)
	}
	return p.explainPath(action, target), nil
}

// ExplainInside is Explain for a process in the sandbox, which is not to learn from the answer what is hidden from it.
func (p *Policy) ExplainInside(action Action, target string) (Explanation, error) {
	x, err := p.Explain(action, target)
	if err != nil || !filepath.IsAbs(x.Target) {
		return x, err
	}
	path := p.fromDir(target)
	if followed := action == ActionConnect || !isStream(path); followed && fspath.CrossesProc(path) {
		return Explanation{Action: action}, &Error{errors.New("the path leads through /proc, and the sandbox has its own"), "ask about the file by its real path"}
	}
	if !p.CheckRead(target).Allowed() {
		if x.Target != filepath.Clean(path) && strings.Contains(x.Hint, "/") {
			x.Hint = ""
		}
		x.Target, x.Ignored = target, nil // where a hidden link leads is hidden too
	}
	return x, nil
}

func (p *Policy) explainPath(action Action, path string) Explanation {
	x := Explanation{Action: action, Target: p.fromDir(path)}
	if !isStream(x.Target) {
		x.Target = fspath.RealPath(x.Target)
	}
	check, flag := p.CheckRead, "--deny-read"
	if action == ActionWrite {
		check, flag = p.CheckWrite, "--deny-write"
	}
	x.Decision = check(path)
	if x.Allowed() {
		x.Hint = closeHint(flag, x.Target)
	}
	x.Ignored = p.ignored(func(e *Entry) bool {
		aboutReads := e.Setting == settingAllowRead || e.Setting == settingDenyRead
		return e.paths != nil && (aboutReads || action == ActionWrite) && e.paths.Covers(x.Target)
	})
	return x
}

func (p *Policy) explainConnect(target string) (Explanation, error) {
	t, err := parseDestination(target)
	if err != nil {
		return Explanation{Action: ActionConnect}, err
	}
	x := Explanation{Action: ActionConnect, Target: t.String(), Decision: p.Network.CheckConnect(t)}
	x.Ignored = p.ignored(func(e *Entry) bool { return e.hosts != nil && e.hosts.Match(t) })
	switch ownProxy := cmp.Or(p.Network.HTTPProxyPort, p.Network.SOCKSProxyPort); {
	case ownProxy != 0:
		x.Hint = fmt.Sprintf("this does not bind your own proxy on port %d, which the command can use too", ownProxy)
	case x.Allowed() && p.Network.JudgesRequests(t):
		x.Hint = "each request is checked too; `sbx why read URL` and `sbx why write URL` show how"
	case x.Allowed():
		x.Hint = closeHint("--deny-host", x.Target)
	}
	return x, nil
}

// explainRequest decides about a GET or a POST to a URL.
func (p *Policy) explainRequest(action Action, target string) (Explanation, error) {
	x, err := p.explainConnect(target)
	if err != nil {
		return x, err
	}
	u, _ := url.Parse(target) // as explainConnect just did
	req := Request{Path: cmp.Or(u.EscapedPath(), "/"), Write: action == ActionWrite}
	req.Target, _ = parseDestination(target)
	x.Action, x.Target = action, x.Target+req.Path
	if d := p.Network.CheckRequest(req); x.Verdict != Deny && p.Network.JudgesRequests(req.Target) && (x.Allowed() || d.Verdict == Deny) {
		x.Decision = d
	}
	return x, nil
}

// ignored returns the entries that names picks out and that do not count.
func (p *Policy) ignored(names func(*Entry) bool) []*Entry {
	var entries []*Entry
	for _, e := range p.Entries {
		if e.Ignored != "" && names(e) {
			entries = append(entries, e)
		}
	}
	return entries
}

func closeHint(flag, target string) string {
	return "refuse it with " + flag + " " + text.Quote(target)
}

func parseDestination(target string) (hostport.Target, error) {
	if !strings.Contains(target, "://") {
		return hostport.Parse(cmp.Or(hostOfURL(target), target), 443)
	}
	u, err := url.Parse(target)
	if err != nil {
		return hostport.Target{}, fmt.Errorf("invalid URL %q", redacted(target))
	}
	return hostport.Parse(u.Host, map[string]uint16{"https": 443, "wss": 443, "http": 80, "ws": 80, "ssh": 22, "git": 9418}[u.Scheme])
}

// Defaults returns sbx's own rules about paths, in the form of entries.
func (p *Policy) Defaults() []*Entry {
	var entries []*Entry
	for _, r := range p.Files.Rules.All() {
		if r.Scope != ScopeBuiltin {
			continue
		}
		setting := settingDenyWrite
		switch {
		case r.Effect == rules.GrantWrite:
			setting = settingAllowWrite
		case r.Effect == rules.GrantRead:
			setting = settingAllowRead
		case r.Effect.Hides():
			setting = settingDenyRead
		}
		entries = append(entries, &Entry{Setting: setting, Rule: r.Rule, Path: r.Pattern.String()})
	}
	return entries
}
