package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/settings"
	"sbx/netproxy/hostport"
)

// Grants are saved in the workspace's section of the user's own sbx settings: a lasting one as an entry of
// the usual list, and one with an end under "temporary". The rest of that file stays as it is.

// A savedList is a list that grants join.
type savedList struct {
	kind    GrantKind
	setting string
	// texts is nil for the list of ports.
	texts func(*settings.Sandbox) *[]settings.String
}

var savedLists = [...]savedList{
	{GrantHost, settingAllowHosts, func(s *settings.Sandbox) *[]settings.String { return &s.Network.AllowedDomains }},
	{GrantWrite, settingAllowWrite, func(s *settings.Sandbox) *[]settings.String { return &s.Filesystem.AllowWrite }},
	{GrantWrite, settingUnprotect, func(s *settings.Sandbox) *[]settings.String { return &s.Filesystem.Unprotect }},
	{GrantWrite, settingApprovedWrites, func(s *settings.Sandbox) *[]settings.String { return &s.Filesystem.ApprovedWrites }},
	{GrantRead, settingAllowRead, func(s *settings.Sandbox) *[]settings.String { return &s.Filesystem.AllowRead }},
	{GrantRead, settingApprovedReads, func(s *settings.Sandbox) *[]settings.String { return &s.Filesystem.ApprovedReads }},
	{GrantSocket, settingSockets, func(s *settings.Sandbox) *[]settings.String { return &s.Network.AllowUnixSockets }},
	{GrantEnv, settingPassEnv, func(s *settings.Sandbox) *[]settings.String { return &s.Credentials.PassEnv }},
	{GrantPublish, settingPublish, nil},
}

// listsNamed returns the one list of that name, or none.
func listsNamed(setting string) []*savedList {
	for i := range savedLists {
		if savedLists[i].setting == setting {
			return []*savedList{&savedLists[i]}
		}
	}
	return nil
}

// put reports whether the list takes such a value.
func (l *savedList) put(s *settings.Sandbox, value string, line int) bool {
	if l.texts != nil {
		*l.texts(s) = append(*l.texts(s), settings.String{Value: value, Line: line})
		return true
	}
	port, err := strconv.ParseUint(value, 10, 16)
	s.Network.Publish = append(s.Network.Publish, settings.Port{Value: uint16(port), Line: line})
	return err == nil && port != 0
}

// saved reports whether e is where g has been saved.
func (g Grant) saved(e *Entry) bool {
	lists := listsNamed(e.Setting)
	return e.source.saved && lists != nil && g.Same(Grant{lists[0].kind, e.Text})
}

// SaveAllowedHost allows t in this workspace from now on.
func SaveAllowedHost(places Places, t hostport.Target) error {
	return places.Save(Opening{Grant: Grant{GrantHost, entryFor(t)}, lists: listsNamed(settingAllowHosts)}, time.Time{})
}

// Save puts an opening in place of any earlier grant of the same thing. With a zero time it has no end.
func (p Places) Save(o Opening, until time.Time) error {
	if strings.ContainsRune(p.Workspace, utf8.RuneError) {
		return fmt.Errorf("a settings file cannot name the workspace %q, which is not UTF-8", p.Workspace)
	}
	return withHint(jsonfile.Edit(p.userFile(), func(doc *jsonfile.Document) (err error) {
		p.remove(doc, o.Grant)
		section := []string{"sandbox", "workspaces", p.Workspace}
		for _, list := range o.lists {
			value := hujson.String(o.Target)
			if list.texts == nil {
				value = hujson.Literal(o.Target)
			}
			if until.IsZero() {
				err = errors.Join(err, doc.Append(slices.Concat(section, strings.Split(list.setting, ".")), value))
			} else {
				item := settings.Temporary{Version: temporaryVersion, Setting: list.setting, Value: o.Target, Until: until.UTC().Format(time.RFC3339)}
				err = errors.Join(err, jsonfile.AppendItem(doc, append(section, "temporary"), item))
			}
		}
		return err
	}))
}

// Revoke takes back a grant.
func (p Places) Revoke(g Grant) error {
	return withHint(jsonfile.Edit(p.userFile(), func(doc *jsonfile.Document) error {
		p.remove(doc, g)
		return nil
	}))
}

// A SavedGrant is one of the workspace's.
type SavedGrant struct {
	Grant
	// Until is zero if it has no end.
	Until time.Time `json:"until,omitzero"`
}

// Saved lists the workspace's grants that have not ended. It reads no other settings, so it works however broken they are.
func (p Places) Saved() (saved []SavedGrant, err error) {
	doc, err := jsonfile.Read(p.userFile())
	if fspath.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, withHint(err)
	}
	p.sift(doc, func(s SavedGrant) bool {
		if !s.hasEnded() && !slices.Contains(saved, s) {
			saved = append(saved, s)
		}
		return false
	})
	return saved, nil
}

func (s SavedGrant) hasEnded() bool { return !s.Until.IsZero() && !time.Now().Before(s.Until) }

// remove takes out g, and with it the grants that have ended.
func (p Places) remove(doc *jsonfile.Document, g Grant) {
	p.sift(doc, func(s SavedGrant) bool { return s.Same(g) || s.hasEnded() })
}

// sift removes the workspace's grants that drop picks, and whatever that leaves empty.
func (p Places) sift(doc *jsonfile.Document, drop func(SavedGrant) bool) {
	removeFrom := func(keys []string, drop func(*hujson.Value) bool) {
		for emptied := jsonfile.DeleteFunc(doc.Find(keys...), drop); emptied && len(keys) > 2; keys = keys[:len(keys)-1] {
			empty := doc.Find(keys...)
			emptied = jsonfile.DeleteFunc(doc.Find(keys[:len(keys)-1]...), func(v *hujson.Value) bool { return v == empty })
		}
	}
	for _, dir := range jsonfile.Keys(doc.Find("sandbox", "workspaces")) {
		if filepath.Clean(fspath.ExpandHome(dir, p.Home)) != p.Workspace {
			continue
		}
		section := []string{"sandbox", "workspaces", dir}
		for _, list := range savedLists {
			removeFrom(slices.Concat(section, strings.Split(list.setting, ".")), func(v *hujson.Value) bool {
				return drop(SavedGrant{Grant: p.respell(list.kind, jsonfile.Literal(v))})
			})
		}
		removeFrom(append(section, "temporary"), func(v *hujson.Value) bool {
			field := func(key string) string { return jsonfile.Literal(jsonfile.Member(v, key)) }
			lists := listsNamed(field("setting"))
			until, err := parseUntil(field("until"))
			return lists != nil && err == nil && field("version") == strconv.Itoa(temporaryVersion) &&
				drop(SavedGrant{p.respell(lists[0].kind, field("value")), until})
		})
	}
}

// respell returns the grant that an entry stands for, which may have been written by hand. It follows no link.
func (p Places) respell(kind GrantKind, entry string) Grant {
	if kind.takesPath() {
		entry = fspath.Absolute(p.Workspace, fspath.ExpandHome(entry, p.Home))
	} else if port, err := strconv.ParseFloat(entry, 64); err == nil && kind == GrantPublish { // JSON has many ways to write one
		entry = strconv.FormatFloat(port, 'f', -1, 64)
	} else if g, err := p.ParseGrant(kind, entry); err == nil {
		return g
	}
	return Grant{kind, entry}
}
