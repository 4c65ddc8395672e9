package profile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/internal/wellknown"
	"sbx/netproxy/hostport"
)

// A GrantKind is a sort of thing that a person can open for one workspace.
type GrantKind string

// The kinds of grant.
const (
	GrantHost    GrantKind = "host"
	GrantWrite   GrantKind = "write"
	GrantRead    GrantKind = "read"
	GrantSocket  GrantKind = "socket"
	GrantEnv     GrantKind = "env"
	GrantPublish GrantKind = "publish"
)

func (k GrantKind) takesPath() bool { return k == GrantWrite || k == GrantRead || k == GrantSocket }

// A Grant is one thing to open. Get one from [Places.ParseGrant].
type Grant struct {
	Kind GrantKind `json:"kind"`
	// Target is an entry of allowedDomains, a real path, a variable's name or a port.
	// The path of a directory that has yet to be made ends in a slash.
	Target string `json:"target"`
}

// String returns the arguments of `sbx allow`, quoted for a shell.
func (g Grant) String() string { return string(g.Kind) + " " + text.Quote(g.Target) }

// Same reports whether two grants are about one thing.
func (g Grant) Same(other Grant) bool {
	return g.Kind == other.Kind && strings.TrimSuffix(g.Target, "/") == strings.TrimSuffix(other.Target, "/")
}

// NamesPort reports whether the grant of a host is for one port alone.
func (g Grant) NamesPort() bool {
	pattern, err := hostport.ParsePattern(g.Target)
	return err == nil && pattern.Port() != 0
}

// maxTarget keeps a question short enough to be read whole.
const maxTarget = 512

// ParseGrant gives a target, as a person would type it, the one spelling that is shown and saved.
func (p Places) ParseGrant(kind GrantKind, target string) (g Grant, err error) {
	switch g.Kind = kind; {
	case target == "":
		err = errors.New("the target is empty")
	case len(target) > maxTarget:
		err = fmt.Errorf("the target is longer than %d bytes", maxTarget)
	case kind.takesPath():
		g.Target, err = p.grantablePath(target)
		if kind == GrantWrite && strings.HasSuffix(target, "/") && !fspath.Exists(g.Target) {
			g.Target += "/"
		}
	case kind == GrantHost:
		g.Target, err = grantableHost(target)
	case kind == GrantEnv:
		if g.Target = target; !wellknown.IsVariableName(target) {
			name, _, _ := strings.Cut(target, "=") // what follows may be the secret
			err = &Error{fmt.Errorf("%q is not the name of a variable", name), variableNameHint}
		}
	case kind == GrantPublish:
		port, parseErr := strconv.ParseUint(target, 10, 16)
		if g.Target = strconv.FormatUint(port, 10); parseErr != nil || port == 0 {
			err = errors.New("a port is 1 to 65535")
		}
	default:
		err = fmt.Errorf("unknown kind of grant %q", kind)
	}
	return g, err
}

// grantablePath follows links, so that a person is shown the place that would be opened and not a name for it.
func (p Places) grantablePath(path string) (string, error) {
	if path = fspath.ExpandHome(path, p.Home); !strings.HasPrefix(path, "/") {
		path = p.Dir + "/" + path // not Join, which would drop "link/.."
	}
	switch real := fspath.RealPath(path); {
	case isStream(path), fspath.Within(real, "/proc"), fspath.Within(real, "/dev"):
		return "", &Error{errors.New("the sandbox has a /dev and a /proc of its own"), "`sbx run --device PATH` passes in a device"}
	case len(real) > maxTarget:
		return "", fmt.Errorf("the path is longer than %d bytes", maxTarget)
	case text.Escape(real) != real, strings.ContainsRune(real, utf8.RuneError), real != strings.TrimSpace(real):
		return "", &Error{fmt.Errorf("the path %q has characters that cannot be shown as they are", real), "name the directory that holds it"}
	case slices.ContainsFunc(strings.Split(real, "/"), rules.IsGlob):
		return "", &Error{fmt.Errorf("in the settings, %s would be a pattern for other paths too", real), "name one file or directory, with no *, ? or [ ]"}
	default:
		return real, nil
	}
}

func grantableHost(target string) (string, error) {
	if strings.Contains(target, "://") {
		t, err := parseDestination(target)
		return entryFor(t), err
	}
	pattern, err := hostport.ParsePattern(target)
	if host := hostOfURL(target); err != nil && host != "" {
		pattern, err = hostport.ParsePattern(host)
	}
	if err != nil {
		return "", err
	}
	return pattern.String(), nil
}

// An Opening is what a Grant would change in a Policy.
type Opening struct {
	Grant
	// Now is the decision about the target without the grant. If that allows it, there is nothing to save.
	Now Decision
	// Caution says what more is at stake than the grant's words show, or is "".
	Caution string
	// AlsoReads says that the grant of a write answers an ask entry, and so opens the target to reads too.
	AlsoReads bool
	// lists are those that the target is to join.
	lists []*savedList
}

// Open works out what g needs. It fails if a deny or a lock would keep the target closed even so.
func (p *Policy) Open(g Grant) (Opening, error) {
	o, base := Opening{Grant: g}, p
	var err error
	// An earlier grant of the same thing is being replaced, so it does not count.
	if slices.ContainsFunc(p.Entries, g.saved) {
		if base, err = p.again(nil, g.saved); err != nil {
			return o, err
		}
	}
	if o.Now = base.CheckGrant(g); o.Now.Allowed() {
		return o, nil
	}
	if err := base.plan(&o); err != nil {
		return o, err
	}
	opened, err := base.With(o)
	if err != nil {
		return o, err
	}
	for _, e := range opened.Entries {
		if e.source == opened.sources[len(opened.sources)-1] && e.Ignored != "" {
			return o, fmt.Errorf("%v cannot be allowed: %s", g, e.Ignored)
		}
	}
	if d := opened.CheckGrant(g); !d.Allowed() {
		return o, g.closedBy(d.Rule)
	}
	return o, nil
}

// With returns p as it would be with the opening saved.
func (p *Policy) With(o Opening) (*Policy, error) {
	s := &source{scope: ScopeUser, name: p.Places.userFile(), anchor: p.Places.Workspace}
	for _, list := range o.lists {
		list.put(&s.Sandbox.Sandbox, o.Target, 0)
	}
	return p.again(s, p.withdrawn)
}

func (g Grant) closedBy(r Rule) error {
	err := &Error{Err: fmt.Errorf("%v cannot be allowed: %v", g, r)}
	if r.Scope != ScopeBuiltin {
		err.Hint = removeHint(r)
	}
	return err
}

// CheckGrant decides whether what g names is open already.
func (p *Policy) CheckGrant(g Grant) Decision {
	switch g.Kind {
	case GrantWrite:
		return p.CheckWrite(g.Target)
	case GrantRead:
		return p.CheckRead(g.Target)
	case GrantSocket:
		return p.CheckSocket(g.Target)
	case GrantHost:
		return p.Network.checkEntry(g.Target)
	case GrantEnv:
		return p.Credentials.checkPassed(g.Target)
	}
	for _, e := range p.Entries {
		if e.Setting == settingPublish && e.Text == g.Target && e.Ignored == "" {
			return Decision{Verdict: Allow, Rule: e.Rule}
		}
	}
	return Decision{Verdict: Deny, Rule: rules.Builtin("not in network.publish", "")}
}

// checkEntry decides about all that an entry of allowedDomains would cover.
func (n *Network) checkEntry(entry string) Decision {
	pattern, _ := hostport.ParsePattern(entry) // ParseGrant has spelled it
	if host, exact := pattern.Host(); exact {
		// Port 0 stands for those that no entry names.
		return n.CheckConnect(hostport.Target{Host: host, Port: pattern.Port()})
	}
	for _, list := range []struct {
		rules   []HostRule
		verdict Verdict
	}{{n.Deny, Deny}, {n.Allow, Allow}} {
		if i := slices.IndexFunc(list.rules, func(r HostRule) bool { return r.Pattern == pattern }); i >= 0 {
			return Decision{Verdict: list.verdict, Rule: list.rules[i].Rule}
		}
	}
	return Decision{Verdict: Deny, Rule: rules.Builtin(Unlisted, "")}
}

// plan chooses the lists for a target that is closed.
func (p *Policy) plan(o *Opening) error {
	path := strings.TrimSuffix(o.Target, "/")
	switch o.Kind {
	case GrantHost:
		o.planHost()
	case GrantWrite:
		return p.planWrite(o, cmp.Or(path, "/"))
	case GrantRead:
		if p.awaitedStore(path) != "" {
			return &Error{fmt.Errorf("there is no %s, and it will hold credentials", path), "sign in outside the sandbox first"}
		}
		return p.planRead(o, cmp.Or(path, "/"))
	case GrantSocket:
		// An entry covers all beneath it, so a directory would open sockets that nobody was shown.
		if info, err := inputs.Lstat(path); err != nil || info.Mode()&os.ModeSocket == 0 {
			return &Error{fmt.Errorf("there is no socket at %s", o.Target), "start its server first"}
		}
		o.lists, o.Caution = listsNamed(settingSockets), "Its server is outside the sandbox, and may do for a command what the sandbox forbids."
	case GrantEnv:
		o.lists, o.Caution = listsNamed(settingPassEnv), "They can print its value, and send it to any allowed host."
	case GrantPublish:
		o.lists = listsNamed(settingPublish)
	}
	return nil
}

func (o *Opening) planHost() {
	pattern, _ := hostport.ParsePattern(o.Target) // ParseGrant has spelled it
	o.lists, o.Caution = listsNamed(settingAllowHosts), "They can send it anything that they can read."
	domain, _ := hostport.ParsePattern(strings.TrimPrefix(o.Target, "*."))
	named, _ := domain.Host()
	switch host, exact := pattern.Host(); {
	case isLoopback(named):
		o.Caution = "That is this machine: its servers are outside the sandbox, and may do for a command what the sandbox forbids."
	case !exact && pattern.MatchHost(hostport.Host{}):
		o.Caution = "That is EVERY host on the internet. They can send out anything that they can read."
	case !exact:
		o.Caution = "That is every host that the pattern covers. They can send them anything that they can read."
	case forbidden(host.Addr()) != "":
		o.Caution = "That is " + forbidden(host.Addr()) + ", which may give out credentials or act for this machine."
	}
}
