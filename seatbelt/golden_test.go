package seatbelt

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/profile"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

// golden returns the profile as it would be in /x, on any machine.
func golden(t *testing.T, s site, sandbox string) []byte {
	policy := s.load(t, sandbox, profile.Options{})
	self, err := os.Executable()
	must(t, err)
	// These depend on what the machine has outside the site.
	policy.Credentials.Defaults = profile.Defaults{}
	policy.Files.Rules = rules.NewRuleSet(slices.DeleteFunc(policy.Files.Rules.All(), func(r *rules.FileRule) bool {
		if r.Key == rules.CredentialStore && r.Text != "~/.ssh" && r.Text != "~/.aws" { // which stand for the rest
			return true
		}
		return !fspath.Within(r.Base, s.root) && r.Base != "/" && !strings.HasPrefix(r.Text, "/opt") || r.Base == self
	})...)
	temp := fspath.Parent(policy.Places.Temp)
	fixed := strings.NewReplacer(temp, "/x/tmp", policy.Places.WorkspaceID(), "id", s.root, "/x")
	j := newJudge(t, policy, Run{ProxyPort: ExamplePort, Spell: fixed.Replace})
	return []byte(fixed.Replace(j.text))
}

// TestGolden keeps the default profile whole, and for each setting the lines that it changes.
func TestGolden(t *testing.T) {
	s := newSite(t, "project", ".git/config", ".git/HEAD", "src/a.pem", "~/.ssh/known_hosts", "~/lib/x")
	check := func(path string, got []byte) {
		if *update {
			must(t, os.WriteFile(path, got, 0o644))
		}
		want, err := os.ReadFile(path)
		must(t, err)
		if d := diff.Diff(path, want, "now", got); len(d) > 0 {
			t.Errorf("if this is meant, run go test -update:\n%s", d)
		}
	}
	base := golden(t, s, "")
	check("testdata/default.sb", base)

	const path = "testdata/settings.txt"
	archive, err := txtar.ParseFile(path)
	must(t, err)
	for i, f := range archive.Files {
		archive.Files[i].Data = nil
		for line := range strings.Lines(string(diff.Diff("", base, "", golden(t, s, f.Name)))) {
			if (line[0] == '+' || line[0] == '-') && line[1] != line[0] {
				archive.Files[i].Data = append(archive.Files[i].Data, line...)
			}
		}
	}
	check(path, txtar.Format(archive))
}
