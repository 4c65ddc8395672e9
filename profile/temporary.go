package profile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// temporaryVersion is that of an entry of "temporary". The end is kept with
// the entry itself, so that no lost record can make a grant last for ever.
const temporaryVersion = 1

// temporaryKeys returns, as settings of their own, the source's temporary entries that have not ended.
func (c *collector) temporaryKeys() (nested []*source) {
	for _, v := range c.Sandbox.Temporary {
		t, rule := v.Value, c.rule("temporary", v.Value.Value, v.Line)
		inner := &source{anchor: c.anchor, saved: c.saved}
		lists := listsNamed(t.Setting)
		switch until, err := parseUntil(t.Until); {
		case c.scope.IsRepo():
			c.join("temporary", rule, trustedOnly, nil)
		case t.Version != temporaryVersion:
			c.join("temporary", rule, 0, nil).Ignored = fmt.Sprintf("its format is version %d, and this sbx reads version %d", t.Version, temporaryVersion)
		case err != nil:
			c.fail(rule, errors.New(`"until" is not a time`), "write it like 2030-01-31T18:00:00Z")
		case lists == nil || !lists[0].put(&inner.Sandbox.Sandbox, t.Value, v.Line):
			c.fail(rule, fmt.Errorf("it cannot be added to %.80q", t.Setting), "`sbx allow --for` writes these entries")
		case time.Now().Before(until):
			nested = append(nested, inner)
			if c.Expires.IsZero() || until.Before(c.Expires) {
				c.Expires = until
			}
		}
	}
	return nested
}

// parseUntil takes RFC 3339, also as date(1) writes it. A time with no zone could mean any hour of a day, and is refused.
func parseUntil(text string) (time.Time, error) {
	text = strings.Replace(text, " ", "T", 1)
	if until, err := time.Parse("2006-01-02T15:04:05Z0700", text); err == nil {
		return until, nil
	}
	return time.Parse(time.RFC3339, text)
}

// Expired reports whether a temporary entry that p counts has ended. It goes by the calendar, which also runs while the machine sleeps.
func (p *Policy) Expired() bool { return !p.Expires.IsZero() && !time.Now().Before(p.Expires) }

// again resolves p's sources afresh, with one more if extra is set, and without the saved entries that withdrawn picks.
func (p *Policy) again(extra *source, withdrawn func(*Entry) bool) (*Policy, error) {
	q := &Policy{Places: p.Places, sources: p.sources, scrubbed: p.scrubbed, env: p.env, withdrawn: withdrawn}
	q.Files.SettingsFiles = slices.Clone(p.Files.SettingsFiles)
	q.Network.forAgent = p.Network.forAgent
	if extra != nil {
		q.sources = append(slices.Clip(q.sources), extra)
	}
	err := q.merge()
	if err == nil {
		err = q.resolveFiles(p.env)
	}
	q.Network.NoPrompts = p.Network.NoPrompts // which a permission mode may have set
	return q, withHint(err)
}
