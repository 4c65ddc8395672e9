package profile

import (
	"errors"
	"fmt"
	"slices"

	"sbx/internal/jsonfile"
)

// isSRT reports whether a file is srt's, which has no "sandbox" around its keys.
func isSRT(doc *jsonfile.Document) bool {
	return !doc.Has("sandbox") && (doc.Has("network") || doc.Has("filesystem"))
}

// decodeSRT insists on the keys that srt does. srt's meaning shows credential
// stores, which must not befall someone who merely left out "sandbox".
func decodeSRT(decoder *jsonfile.Decoder, doc *jsonfile.Document, s *source) error {
	sandbox := &s.Sandbox.Sandbox
	if err := decoder.Decode(doc, sandbox); err != nil {
		return err
	}
	var missing string
	switch {
	case sandbox.Network.AllowedDomains == nil:
		missing = "network.allowedDomains"
	case sandbox.Network.DeniedDomains == nil:
		missing = "network.deniedDomains"
	case sandbox.Filesystem.DenyRead == nil:
		missing = "filesystem.denyRead"
	case sandbox.Filesystem.AllowWrite == nil:
		missing = "filesystem.allowWrite"
	case sandbox.Filesystem.DenyWrite == nil:
		missing = "filesystem.denyWrite"
	case doc.Has("permissions"):
		return &Error{fmt.Errorf(`%s: "permissions" in an srt file`, s.name), `put "network" and "filesystem" inside "sandbox"`}
	default:
		return nil
	}
	return &Error{fmt.Errorf("%s: an srt file must have %q", s.name, missing), `if it is not meant for srt, put its keys inside "sandbox"`}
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
	return &next.Network, next.Notices, nil
}
