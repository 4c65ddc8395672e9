package gate

import (
	"strconv"
	"testing"

	"sbx/profile"
)

func TestNotesAreBounded(t *testing.T) {
	g := &Gate{
		Config:  Config{Rules: profile.NewRuleSet(), WatchRepos: true, Touching: func(string) {}},
		touched: map[string]bool{}, toSweep: map[string]bool{},
	}
	for i := range maxTouched - 1 {
		g.touched["/w/"+strconv.Itoa(i)+"/.git"] = true
	}
	noted, plain := move{from: "/w/7", to: "/w/moved"}, move{from: "/w/plain", to: "/w/moved"}
	if why := g.forbiddenContent(noted); why != "" || !g.note("/w/last/.git") {
		t.Errorf("refused with room for a note: %s", why)
	}
	if why := g.forbiddenContent(noted); why != tooManyNotes || g.note("/w/more/.git") {
		t.Errorf("not refused for want of room: %q", why)
	}
	if why := g.forbiddenContent(plain); why != "" || !g.note("/w/7/.git") || !g.note("/w/file") {
		t.Errorf("refused what needs no new note: %s", why)
	}
}
