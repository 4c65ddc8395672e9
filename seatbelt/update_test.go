package seatbelt

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/backend"
	"sbx/profile"
)

func TestWhatAChangeDoesToAKeptSandbox(t *testing.T) {
	const same, apart, ended = "the same sandbox", "another sandbox", "an end to what runs"
	const glob, hidden = `"filesystem": {"denyRead": ["**/*.key"]}`, `"filesystem": {"denyRead": ["~/"]}`
	network := func(entries string) string { return `"network": {` + entries + `}` }
	for _, c := range []struct {
		before, after string
		made          []string
		want          string
	}{
		{``, ``, []string{"src/new.go"}, same},
		{glob, "\n\n" + network(`"allowedDomains": ["a.test"]`) + "," + glob, nil, same},
		{network(`"allowedDomains": ["a.test"]`), network(`"deniedDomains": ["a.test:22"]`), nil, same},
		{glob, glob, []string{"new.key"}, same},
		{glob, glob, []string{"src/new.key"}, apart},
		{hidden, hidden, []string{"~/.aws/credentials"}, same},
		{``, ``, []string{".git/HEAD", ".git/config"}, apart},
		{``, ``, []string{"copy/.git/HEAD", "copy/.git/config", "copy/.bashrc"}, apart},
		{``, ``, []string{"src/.bashrc"}, ended},
		{``, `"filesystem": {"allowWrite": ["~/out"]}`, []string{"~/out/x"}, apart},
		{``, `"filesystem": {"denyWrite": ["README"]}`, nil, ended},
		{``, network(`"allowLocalPorts": [5432]`), nil, apart},
		{network(`"allowLocalPorts": [5432]`), ``, nil, ended},
		{network(`"allowedDomains": ["localhost"]`), ``, nil, ended},
		{network(`"allowLocalBinding": true`), network(`"allowLocalBinding": true, "deniedDomains": ["localhost:22"]`), nil, ended},
		{``, network(`"publish": [3000]`), nil, apart},
		{network(`"publish": [3000]`), network(`"publish": [3000]`), nil, same},
		{network(`"publish": [3000]`), ``, nil, ended},
	} {
		s := newSite(t, "project", "src/main.go")
		old := s.load(t, c.before, profile.Options{})
		run := Run{ProxyPort: ExamplePort, Publish: old.Network.Publish}
		for _, name := range c.made {
			must(t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
			must(t, os.WriteFile(s.path(name), nil, 0o644))
		}
		err := staleness(old, s.load(t, c.after, profile.Options{}), run, newJudge(t, old, run).text)
		got := same
		if stale, ok := errors.AsType[*backend.StaleError](err); ok {
			got = map[bool]string{false: apart, true: ended}[stale.Tighter]
		}
		if got != c.want {
			t.Errorf("from {%s} to {%s}, with %q: got %s (%v), want %s", c.before, c.after, c.made, got, err, c.want)
		}
	}
}

func TestNoSettingOpensAKeeper(t *testing.T) {
	s := newSite(t, "project")
	for _, sandbox := range []string{
		`"network": {"allowAllUnixSockets": true}`,
		`"network": {"allowAllUnixSockets": true}, "filesystem": {"disabled": true}`,
		`"network": {"allowAllUnixSockets": true}, "filesystem": {"allowRead": ["~/.local/state/sbx"]}`,
		`"network": {"allowUnixSockets": ["~/.local"]}, "filesystem": {"disabled": true}`,
	} {
		policy := s.load(t, sandbox, profile.Options{})
		j, keepers := newJudge(t, policy, Run{}), policy.Places.Keepers()
		if j.allows(socket(keepers+"/0123")) || j.allows(socket(policy.Places.State+"/KEPT/0123")) || !j.allows(socket(s.path("~/.local/other.sock"))) {
			t.Errorf("{%s}: want a keeper's socket closed, and another open", sandbox)
		}
		if j.file("write-create", keepers+"/0123") || j.file("write-unlink", keepers) || j.file("write-unlink", s.path("~/.local/state")) {
			t.Errorf("{%s}: a keeper's socket can be replaced, or moved out from under the rule", sandbox)
		}
	}
}
