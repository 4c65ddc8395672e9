package integration

import (
	"encoding/json"
	"slices"
	"strings"
)

// keep are the flags for the kept sandbox that most tests use.
var keep = []string{"--keep", "w"}

// stopKeptAtEnd has the kept sandboxes stopped when the test ends.
func (w *world) stopKeptAtEnd() *world {
	w.t.Cleanup(func() { w.sbx("stop", "--all").ok() })
	return w
}

// kept runs shell code in the kept sandbox.
func (w *world) kept(code string, flags ...string) result {
	w.t.Helper()
	return w.run(code, slices.Concat(keep, flags)...)
}

// background starts shell code that outlives its command, and returns its PID inside.
func (w *world) background(code string, flags ...string) string {
	w.t.Helper()
	return strings.TrimSpace(w.kept("{ "+code+"; } >/dev/null 2>&1 </dev/null & echo $!", flags...).ok().stdout)
}

// A keptSandbox is an entry of "sbx ps --json".
type keptSandbox struct {
	Name, Workspace  string
	PID, Owner       int
	Ports, Published []int
	Processes        []struct {
		PID  int
		Args []string
	}
}

func (w *world) ps() (all []keptSandbox) {
	w.t.Helper()
	must(w.t, json.Unmarshal([]byte(w.sbx("ps", "--json").ok().stdout), &all))
	return all
}

// quiet wants success, and not a word from sbx.
func (r result) quiet() result {
	r.t.Helper()
	return r.ok().want(!strings.Contains(r.stderr, "sbx:"), "no line from sbx")
}
