package profile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

// isSRT reports whether a file is srt's, which has no "sandbox" around its keys.
func isSRT(doc *jsonfile.Document) bool {
	return !doc.Has("sandbox") && (doc.Has("network") || doc.Has("filesystem"))
}

// decodeSRT insists on the keys that srt does. srt's meaning shows credential
// stores, which must not befall someone who merely left out "sandbox".
func decodeSRT(decoder *jsonfile.Decoder, doc *jsonfile.Document, s *source) error {
	file := new(settings.SRT)
	s.srtKeys = file
	if err := decoder.Decode(doc, file); err != nil {
		return err
	}
	// srt refuses these too. An older one's credentials.injectHosts, if it were passed over, would let secrets go to every host.
	known := jsonfile.Fields(reflect.TypeFor[settings.Credentials]())
	for _, key := range jsonfile.Keys(doc.Find("credentials")) {
		if doc.Has("credentials", key) && !slices.ContainsFunc(known, func(f jsonfile.Field) bool { return f.Key == key }) {
			return &Error{fmt.Errorf("%s: unknown key %.80q in credentials", s.name, key), "injectHosts and the other fields of a mask go in each entry of files and envVars"}
		}
	}
	sandbox := &s.Sandbox.Sandbox
	*sandbox = file.Sandbox
	sandbox.Network, sandbox.Filesystem = file.Network.Network, file.Filesystem.Filesystem
	sandbox.Network.TLSTerminate.Value, sandbox.Network.TLSTerminate.Line = file.Network.TLSTerminate.Value.TLSTerminate, file.Network.TLSTerminate.Line
	var missing string
	switch {
	case sandbox.Network.AllowedDomains == nil:
		missing = "network.allowedDomains"
	case sandbox.Network.DeniedDomains == nil:
		missing = "network.deniedDomains"
	case file.Filesystem.DenyRead == nil:
		missing = "filesystem.denyRead"
	case file.Filesystem.AllowWrite == nil:
		missing = "filesystem.allowWrite"
	case file.Filesystem.DenyWrite == nil:
		missing = "filesystem.denyWrite"
	case doc.Has("permissions"):
		return &Error{fmt.Errorf(`%s: "permissions" in an srt file`, s.name), `put "network" and "filesystem" inside "sandbox"`}
	default:
		return nil
	}
	return &Error{fmt.Errorf("%s: an srt file must have %q", s.name, missing), `if it is not meant for srt, put its keys inside "sandbox"`}
}

// refuseSRTRestrictions stops at a restriction that only an srt file can hold, in a file that is not one.
func refuseSRTRestrictions(doc *jsonfile.Document, name string) error {
	for _, key := range []string{"askRead", "askWrite", "refuseOpaqueTunnels", "requireHostMatch", "stripResponseHeaders"} {
		if doc.Has("sandbox", "network", key) {
			return &Error{fmt.Errorf("%s: network.%s is read only from an srt file", name, key), "pass that file with --settings, or write an entry of network.ask or network.deny"}
		}
	}
	return nil
}

// ReplaceNetwork reads one line of srt's --control-fd, which is a whole srt
// file, and returns the network rules that then hold. The line takes the place
// of --settings; managed settings, and every other source's denies, still
// count. p is not changed.
func (p *Policy) ReplaceNetwork(line []byte) (*Network, []Notice, error) {
	s := &source{scope: ScopeFlag, name: "--control-fd", anchor: p.Places.Dir, srt: true}
	doc, err := jsonfile.Parse(s.name, line)
	if err != nil {
		return nil, nil, withHint(err)
	}
	next := &Policy{Places: p.Places, scrubbed: p.scrubbed}
	var managed []*source
	for _, old := range p.sources {
		switch {
		case old.scope == ScopeManaged:
			managed = append(managed, old)
		case old.isFlags():
			denies := &source{scope: ScopeFlag}
			denies.Sandbox.Network.DeniedDomains = old.Sandbox.Network.DeniedDomains
			next.sources = append(next.sources, denies)
		case old.scope != ScopeFlag:
			next.sources = append(next.sources, old)
		}
	}
	if !isSRT(doc) {
		return nil, nil, errors.New(`--control-fd: a line must be a whole srt file, with "network" and "filesystem"`)
	}
	if err := next.decode(s, doc); err != nil {
		return nil, nil, withHint(err)
	}
	next.sources = slices.Concat(next.sources, managed)
	if err := next.merge(); err != nil {
		return nil, nil, err
	}
	// As under srt, these are read when the proxy starts. A line cannot add to them, and leaves them in force.
	if now, was := next.Network.Exchanges, p.Network.Exchanges; now.NoTunnels != nil && was.NoTunnels == nil || now.MatchHost && !was.MatchHost ||
		slices.ContainsFunc(now.StripHeaders, func(name string) bool { return !slices.Contains(was.StripHeaders, name) }) {
		return nil, nil, &Error{errors.New("--control-fd: a line cannot add refuseOpaqueTunnels, requireHostMatch or stripResponseHeaders"), "put them in the file of --settings"}
	}
	next.Network.Exchanges = p.Network.Exchanges
	return &next.Network, next.Notices, nil
}
