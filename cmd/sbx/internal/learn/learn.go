// Package learn works out the settings that would have allowed what a run was refused.
package learn

import (
	"maps"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// maxEntries bounds what a command can make a Lesson hold.
const maxEntries = 10000

// manySiblings is how many refused names it takes for their directory to be
// suggested. Names such as a temporary file's differ from run to run.
const manySiblings = 4

// A Lesson collects one run's refusals.
type Lesson struct {
	policy               *profile.Policy
	writes, reads, hosts map[string]bool
	leftOut              map[string]report.Event
}

// New returns an empty Lesson for a run under policy.
func New(policy *profile.Policy) *Lesson {
	return &Lesson{policy, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]report.Event{}}
}

// Add takes in one decision.
func (l *Lesson) Add(e report.Event) {
	if e.Allowed() || report.IsNoise(e) || len(l.writes)+len(l.reads)+len(l.hosts)+len(l.leftOut) >= maxEntries {
		return
	}
	switch e.Op {
	case report.Write:
		if path := fspath.RealPath(e.Target); l.wouldOpen(path, rules.GrantWrite) && !l.policy.CheckWrite(path).Allowed() {
			l.writes[path] = true
			return
		}
	case report.Read:
		if path := fspath.RealPath(e.Target); l.wouldOpen(path, rules.GrantRead) {
			l.reads[path] = true
			return
		}
	case report.Connect, report.Resolve:
		if entry, ok := l.hostEntry(e); ok {
			l.hosts[entry] = true
			return
		}
	}
	l.leftOut[e.String()] = e
}

// wouldOpen reports whether an entry for path would work, and is one to suggest.
func (l *Lesson) wouldOpen(path string, effect rules.Effect) bool {
	// What is written to a directory of programs runs outside later.
	if fspath.Within(l.policy.Places.Home, path) || effect == rules.GrantWrite && slices.Contains(strings.Split(path, "/"), "bin") {
		return false
	}
	set := l.policy.Files.Rules.All()
	for _, r := range set {
		closely := r.Effect == rules.HideStore || r.Effect == rules.Protect || strings.HasPrefix(r.Key, "credentials.")
		if closely && (r.Covers(path) || fspath.Within(r.Base, path)) {
			return false
		}
	}
	grant := &rules.FileRule{PathRule: rules.PathRule{Pattern: rules.Pattern{Base: path}}, Effect: effect}
	access := rules.NewRuleSet(append(slices.Clone(set), grant)...).Access(path)
	return access == rules.Writable || access == rules.ReadOnly && effect == rules.GrantRead
}

func (l *Lesson) hostEntry(e report.Event) (string, bool) {
	network := &l.policy.Network
	t, err := hostport.Parse(e.Target, 1)
	if err != nil || network.ManagedOnly != nil || e.Rule.Key != profile.Unlisted {
		return "", false
	}
	return e.Target, !t.Host.Addr().IsLinkLocalUnicast() // where metadata services hand out credentials
}

// LeftOut returns the refusals that Settings does not lift.
func (l *Lesson) LeftOut() []report.Event {
	var events []report.Event
	for _, key := range slices.Sorted(maps.Keys(l.leftOut)) {
		events = append(events, l.leftOut[key])
	}
	return events[:min(len(events), report.MaxLines)]
}

// Settings is the shape of a settings file.
type Settings struct {
	Sandbox struct {
		Filesystem struct {
			AllowWrite []string `json:"allowWrite,omitempty"`
			AllowRead  []string `json:"allowRead,omitempty"`
		} `json:"filesystem,omitzero"`
		Network struct {
			AllowedDomains []string `json:"allowedDomains,omitempty"`
		} `json:"network,omitzero"`
	} `json:"sandbox"`
}

// Settings returns the entries to add.
func (l *Lesson) Settings() (s Settings) {
	siblings := map[string]int{}
	for path := range l.writes {
		siblings[fspath.Parent(path)]++
	}
	writes := maps.Clone(l.writes)
	for dir, n := range siblings {
		if n >= manySiblings && l.wouldOpen(dir, rules.GrantWrite) && !l.policy.Files.Rules.DeniesBeneath(dir) {
			writes[dir] = true
		}
	}
	s.Sandbox.Filesystem.AllowWrite, s.Sandbox.Filesystem.AllowRead = l.entries(writes), l.entries(l.reads)
	s.Sandbox.Network.AllowedDomains = slices.Sorted(maps.Keys(l.hosts))
	return s
}

// entries spells the outermost paths as settings do.
func (l *Lesson) entries(paths map[string]bool) (entries []string) {
	// The command chose these names, so they must not act as wildcards.
	literal := strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")
	outer := ""
	for _, path := range slices.SortedFunc(maps.Keys(paths), fspath.Compare) {
		if outer != "" && fspath.Within(path, outer) {
			continue
		}
		outer = path
		entries = append(entries, literal.Replace(l.policy.Places.Tilde(path)))
	}
	return entries
}
