package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/jsonfile"
	"sbx/internal/text"
)

// A Trust says whether the repository's settings may widen the sandbox.
type Trust string

// The states of trust.
const (
	TrustNotNeeded Trust = "not needed" // they widen nothing
	TrustGiven     Trust = "trusted"
	TrustMissing   Trust = "not trusted"
	TrustLapsed    Trust = "lapsed" // what they widen has changed since
)

const trustVersion = 1

// A trustRecord holds what a person agreed to for one workspace, by file.
type trustRecord struct {
	Version   int    `json:"version"`
	Workspace string `json:"workspace"`
	// Widening counts only while all of it is as it was.
	Widening map[string][]string `json:"widening"`
	// Approvals count one by one. Claude Code adds one to the local file with
	// each "don't ask again", which must not cost the sandbox its hosts.
	Approvals map[string][]string `json:"approvals"`
}

func (p Places) trustFile() string { return filepath.Join(p.State, "trust", p.WorkspaceID()+".json") }

// TrustCommand is the command that trusts the workspace when run in Dir.
func (p Places) TrustCommand() string {
	if p.Workspace == p.Dir {
		return "sbx trust"
	}
	return "sbx trust --workspace " + text.Quote(p.Workspace)
}

// NeedsTrust returns the repository's entries that widen the sandbox and those
// that spare a prompt, as they would stand once trusted: one that is still
// Ignored is under a lock.
func (p *Policy) NeedsTrust() (widening, approvals []*Entry) {
	for _, e := range p.Entries {
		trusted := *e
		if e.untrusted {
			trusted.Ignored = ""
		}
		if e.needsTrust(widens) {
			widening = append(widening, &trusted)
		} else if e.needsTrust(approves) {
			approvals = append(approvals, &trusted)
		}
	}
	return widening, approvals
}

func (e *Entry) needsTrust(kind limit) bool {
	return e.Scope.IsRepo() && !e.source.above && e.limits&kind != 0 && e.limits&trustedOnly == 0
}

// grant is the entry as a trust record holds it: without its line, so that
// moving it changes nothing.
func (e *Entry) grant() string { return e.Setting + " " + e.Key + " " + e.Text }

// grants lists the entries of a kind by file, whether or not a lock sets them
// aside: trust must not come and go with the flags of a run.
func (p *Policy) grants(kind limit) map[string][]string {
	grants := map[string][]string{}
	for _, e := range p.Entries {
		if e.needsTrust(kind) && !e.download {
			grants[e.File] = append(grants[e.File], e.grant())
		}
	}
	for file, list := range grants {
		slices.Sort(list)
		grants[file] = slices.Compact(list)
	}
	return grants
}

// checkTrust sets aside what a repository opens without a person's consent.
func (p *Policy) checkTrust() {
	p.Trust = TrustNotNeeded
	if !slices.ContainsFunc(p.Entries, func(e *Entry) bool { return e.needsTrust(widens | approves) }) {
		return
	}
	record, err := readTrust(p.Places)
	if err != nil && !fspath.IsAbsent(err) {
		p.Notices = append(p.Notices, Notice{Text: "the record of trust cannot be used: " + err.Error()})
	}
	widening := p.grants(widens)
	changed := slices.ContainsFunc(slices.Collect(maps.Keys(widening)), func(file string) bool {
		return !slices.Equal(widening[file], record.Widening[file])
	})
	command := p.Places.TrustCommand()
	state, reason := TrustMissing, fmt.Sprintf("this workspace is not trusted; to allow what its settings open, run `%s`", command)
	if err == nil {
		state, reason = TrustLapsed, fmt.Sprintf("what this workspace's settings open has changed; to allow it, run `%s`", command)
		p.Trust = TrustGiven
	}
	for _, e := range p.Entries {
		if e.Ignored != "" {
			continue
		}
		_, approved := slices.BinarySearch(record.Approvals[e.File], e.grant())
		switch {
		case e.needsTrust(widens) && changed && !e.harmless:
			e.Ignored, p.Trust = reason, state
			// The same file may count all the same, as --settings.
			e.quiet = slices.ContainsFunc(p.sources, func(s *source) bool { return s.scope == ScopeFlag && s.name == e.File })
		case e.needsTrust(approves) && !approved:
			e.ignoreQuietly(reason)
		}
		e.untrusted = e.Ignored != ""
	}
}

func readTrust(places Places) (trustRecord, error) {
	path := places.trustFile()
	data, err := inputs.ReadFile(path)
	if err != nil {
		return trustRecord{}, err
	}
	var record trustRecord
	switch err := json.Unmarshal(data, &record); {
	case err != nil:
		return trustRecord{}, fmt.Errorf("%s: %w", path, err)
	case record.Version != trustVersion:
		return trustRecord{}, fmt.Errorf("%s has format %d, and this sbx reads format %d", path, record.Version, trustVersion)
	case record.Workspace != places.Workspace:
		return trustRecord{}, fmt.Errorf("%s is for %s", path, record.Workspace)
	}
	return record, nil
}

// GrantTrust records consent to what NeedsTrust returns, even if the files have
// changed since p was loaded. It takes effect with the next Load.
func (p *Policy) GrantTrust() error {
	data, err := json.MarshalIndent(trustRecord{trustVersion, p.Places.Workspace, p.grants(widens), p.grants(approves)}, "", "  ")
	if err != nil {
		return err
	}
	path := p.Places.trustFile()
	if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
		err = jsonfile.WriteAtomic(path, append(data, '\n'))
	}
	if err != nil {
		return &Error{fmt.Errorf("recording trust: %w", err), "run `sbx trust` yourself, outside any sandbox"}
	}
	return nil
}

// RevokeTrust undoes GrantTrust, and reports whether there was any to undo.
func RevokeTrust(places Places) (bool, error) {
	err := os.Remove(places.trustFile())
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
