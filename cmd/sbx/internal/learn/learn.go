// Package learn works out the settings that would have allowed what a run was refused.
package learn

import (
	"maps"
	"path/filepath"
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

// A Lesson collects one run's refusals.
type Lesson struct {
	policy                                 *profile.Policy
	writes, reads, hosts, presets, sockets map[string]bool
	leftOut                                map[string]report.Event
	entered                                int
}

// New returns an empty Lesson for a run under policy.
func New(policy *profile.Policy) *Lesson {
	return &Lesson{
		policy: policy, writes: map[string]bool{}, reads: map[string]bool{}, hosts: map[string]bool{},
		presets: map[string]bool{}, sockets: map[string]bool{}, leftOut: map[string]report.Event{},
	}
}

// Add takes in one decision.
func (l *Lesson) Add(e report.Event) {
	if e.Allowed() || e.Weight() == report.Noise || l.entered >= maxEntries {
		return
	}
	if list, entry := l.entryFor(e); list != nil && !list[entry] {
		list[entry] = true
		l.entered++
	} else if _, known := l.leftOut[e.String()]; list == nil && !known {
		l.leftOut[e.String()] = e
		l.entered++
	}
}

// entryFor returns the entry that lifts a refusal, and its list, which is nil if there is none to suggest.
func (l *Lesson) entryFor(e report.Event) (list map[string]bool, entry string) {
	switch {
	case e.Op == report.Write:
		if path := fspath.RealPath(e.Target); l.policy.MaySuggest(path, rules.GrantWrite) && !l.policy.CheckWrite(path).Allowed() {
			if entry = l.policy.WriteEntry(path); entry != "" {
				return l.writes, entry
			}
		}
	case e.Op == report.Read:
		if path := fspath.RealPath(e.Target); l.policy.MaySuggest(path, rules.GrantRead) {
			return l.reads, path
		}
	case e.IsSocket():
		if e.Rule.Key == profile.UnlistedSocket && isDatabase(e.Target) {
			return l.sockets, fspath.RealPath(e.Target)
		}
	case e.Op == report.Connect, e.Op == report.Resolve, e.Op == report.Request:
		return l.hostEntry(e)
	}
	return nil, ""
}

// isDatabase picks out the only sockets to suggest. Others, such as Docker's,
// the session bus or an SSH agent, would let a command act as the user.
func isDatabase(socket string) bool {
	return slices.ContainsFunc([]string{".s.PGSQL.", "mysql", "mariadb", "redis", "valkey", "mongodb-", "memcached"},
		func(prefix string) bool { return strings.HasPrefix(filepath.Base(socket), prefix) })
}

func (l *Lesson) hostEntry(e report.Event) (list map[string]bool, entry string) {
	if entry = e.Target; e.Op == report.Request { // to a host that a preset opens in part
		_, url, _ := strings.Cut(entry, " ")
		entry, _, _ = strings.Cut(url, "/")
	}
	t, err := hostport.Parse(entry, 1)
	// Metadata services, which hand out credentials, are link-local.
	if err != nil || l.policy.Network.ManagedOnly != nil || e.Rule.Key != profile.Unlisted || t.Host.Addr().IsLinkLocalUnicast() {
		return nil, ""
	} else if preset := profile.PresetFor(t.Host.Name()); preset != "" {
		return l.presets, preset
	}
	return l.hosts, entry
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
		Presets    []string `json:"presets,omitempty"`
		Filesystem struct {
			AllowWrite []string `json:"allowWrite,omitempty"`
			AllowRead  []string `json:"allowRead,omitempty"`
		} `json:"filesystem,omitzero"`
		Network struct {
			AllowedDomains   []string `json:"allowedDomains,omitempty"`
			AllowUnixSockets []string `json:"allowUnixSockets,omitempty"`
		} `json:"network,omitzero"`
	} `json:"sandbox"`
}

// Settings returns the entries to add.
func (l *Lesson) Settings() (s Settings) {
	s.Sandbox.Presets = slices.Sorted(maps.Keys(l.presets))
	s.Sandbox.Filesystem.AllowWrite, s.Sandbox.Filesystem.AllowRead = l.entries(l.writes), l.entries(l.reads)
	s.Sandbox.Network.AllowUnixSockets = l.entries(l.sockets)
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
		outer = strings.TrimSuffix(path, "/")
		entries = append(entries, literal.Replace(l.policy.Places.Tilde(path)))
	}
	return entries
}
