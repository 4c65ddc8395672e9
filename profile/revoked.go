package profile

import (
	"os"
	"slices"
	"time"
)

// A GrantWatch notices when grants that a running command has are taken back.
type GrantWatch struct {
	// last is the user's settings file at the last look, and read that at the last reading. Either is nil if there was none.
	last, read os.FileInfo
	hasRead    bool
	saved      []SavedGrant
}

// grantOf returns the grant that an entry is, if it is one.
func (p *Policy) grantOf(e *Entry) (g Grant, ok bool) {
	lists := listsNamed(e.Setting)
	if !e.source.saved || lists == nil {
		return g, false
	}
	return p.Places.respell(lists[0].kind, e.Text), true
}

// HasGrants reports whether p has any that could run out or be taken back.
func (p *Policy) HasGrants() bool {
	return !p.Expires.IsZero() || slices.ContainsFunc(p.Entries, func(e *Entry) bool { return e.source.saved && listsNamed(e.Setting) != nil })
}

func isUnchanged(a, b os.FileInfo) bool {
	return a == nil && b == nil || a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// Look returns p without the grants that have ended, or p itself if none has. It reads the settings
// file only once two looks have found it the same, since an editor may take it away for a moment.
func (w *GrantWatch) Look(p *Policy) (*Policy, error) {
	now, _ := os.Stat(p.Places.userFile()) // with no file, nothing is granted
	if isUnchanged(now, w.last) && (!w.hasRead || !isUnchanged(now, w.read)) {
		if saved, err := p.Places.Saved(); err == nil { // a file with a typing error takes nothing back
			w.saved, w.read, w.hasRead = saved, now, true
		}
	}
	w.last = now
	saved, hasRead, at := w.saved, w.hasRead, time.Now()
	isRevoked := func(e *Entry) bool {
		g, ok := p.grantOf(e)
		return ok && hasRead && !slices.ContainsFunc(saved, func(s SavedGrant) bool { return s.Same(g) && (s.Until.IsZero() || at.Before(s.Until)) })
	}
	if !p.Expired() && !slices.ContainsFunc(p.Entries, isRevoked) {
		return p, nil
	}
	return p.again(nil, func(e *Entry) bool { return p.withdrawn != nil && p.withdrawn(e) || isRevoked(e) })
}
