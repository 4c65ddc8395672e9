package seatbelt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	_ "unsafe" // for go:linkname

	"sbx/internal/fspath"
	"sbx/internal/sbpl"
	"sbx/profile"
)

// No option moves the managed settings, and a test must not read the machine's.
//
//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func init() { managedDir = "$HOME/managed" }

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// A site is a throwaway home and a project beside it.
type site struct{ root, home, project string }

func newSite(t *testing.T, project string, files ...string) site {
	root, err := os.MkdirTemp("/tmp", "sb") // short enough to hold $TMPDIR
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(root) })
	root = fspath.RealPath(root)
	s := site{root, root + "/home", root + "/" + project}
	for _, name := range append(files, "~/.profile", "README") {
		must(t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
		must(t, os.WriteFile(s.path(name), nil, 0o644))
	}
	return s
}

func (s site) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return s.home + "/" + rest
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.project, name)
}

// load reads the value of "sandbox", with any further options.
func (s site) load(t fataler, sandbox string, o profile.Options) *profile.Policy {
	t.Helper()
	o.Env, o.Dir = profile.Environ{"HOME=" + s.home, "TMPDIR=" + s.root}, s.project
	o.Settings = `{"sandbox": {` + sandbox + `}}`
	policy, err := profile.Load(o)
	must(t, err)
	return policy
}

// A judge answers by the text of a profile.
type judge struct {
	t       fataler
	text    string
	profile *sbpl.Profile
}

func newJudge(t fataler, policy *profile.Policy, run Run) judge {
	t.Helper()
	text, err := Profile(policy, run)
	must(t, err)
	parsed, err := sbpl.Parse(text)
	must(t, err)
	return judge{t, text, parsed}
}

func (j judge) allows(req sbpl.Request) bool {
	j.t.Helper()
	v, err := j.profile.Check(req)
	must(j.t, err)
	return v.Allowed
}

func (j judge) file(operation, path string) bool {
	j.t.Helper()
	return j.allows(sbpl.Request{Operation: "file-" + operation, Path: path})
}
