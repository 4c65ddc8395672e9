package gate

import (
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// A byName is a Judge that goes by an entry's last component.
type byName struct{ Judge }

func (byName) Opens(e Entry) bool                 { return filepath.Base(e.path) == "opened" }
func (byName) Closes(e Entry, _ fspath.Kind) bool { return filepath.Base(e.path) == "closed" }

func (byName) Change(e Entry, call func() bool) string {
	if filepath.Base(e.path) == "full" {
		return "no room"
	}
	call()
	return ""
}

func TestTheJudgeOpensOnlyWhatARuleLetsGo(t *testing.T) {
	rule := func(effect rules.Effect, path string, removable bool) *rules.FileRule {
		return &rules.FileRule{PathRule: rules.Literal(rules.Rule{}, path), Effect: effect, Removable: removable}
	}
	set := rules.NewRuleSet(rule(rules.GrantWrite, "/w", false), rule(rules.Protect, "/w/nested", true), rule(rules.DenyWrite, "/w/denied", false))
	r := &request{worker: &worker{Gate: &Gate{Config: Config{Rules: set, Judge: byName{}}}}}
	for path, want := range map[string]bool{
		"/w/file": true, "/w/closed": false, "/w/nested/opened": true, "/w/nested/file": false, "/w/denied/opened": false, "/opened": false,
	} {
		if got := r.mayWrite(Entry{path: path}, fspath.File); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
	call := func() answer { return result(unix.EEXIST) }
	if a := r.change(Entry{path: "/w/file"}, call); a.errno != unix.EEXIST || r.refusal != nil {
		t.Errorf("the call's answer became %+v", a)
	}
	if a := r.change(Entry{path: "/w/full"}, call); a.errno != unix.EACCES || r.refusal.Why != "no room" {
		t.Errorf("the Judge's refusal became %+v", a)
	}
}
