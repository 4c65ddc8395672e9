package profile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/fspath"
	"sbx/netproxy/hostport"
)

func TestMain(m *testing.M) {
	managedDir = "$HOME/../managed"
	os.Exit(m.Run())
}

// Where each scope's file lies in a site.
const (
	userJSON    = "home/.claude/settings.json"
	userSbxJSON = "home/.config/sbx/settings.json"
	projectJSON = "home/project/.claude/settings.json"
	sbxJSON     = "home/project/.sbx.json"
	localJSON   = "home/project/.claude/settings.local.json"
	flagJSON    = "flag/settings.json"
	managedJSON = "managed/managed-settings.json"
)

// A layout maps paths under a site's root to their contents.
type layout map[string]string

// A site is a throwaway machine: a home with a project in it, and a managed directory.
type site struct {
	*testing.T
	root string
	opts Options
}

func newSite(t *testing.T, files layout) *site {
	t.Helper()
	s := &site{T: t, root: fspath.RealPath(t.TempDir())}
	s.opts = Options{Env: Environ{"HOME=" + s.path("home"), "TMPDIR=" + s.path("tmp")}, Dir: s.path("home/project")}
	s.must(os.MkdirAll(s.opts.Dir, 0o700))
	for name, content := range files {
		s.write(name, content)
	}
	if _, ok := files[flagJSON]; ok {
		s.opts.Settings = s.path(flagJSON)
	}
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.root, name) }

// write saves a file, in which $ROOT stands for the site's root.
func (s *site) write(name, content string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.must(os.WriteFile(s.path(name), []byte(strings.ReplaceAll(content, "$ROOT", s.root)), 0o600))
}

func (s *site) load() *Policy {
	s.Helper()
	p, err := Load(s.opts)
	s.must(err)
	return p
}

// merged is the policy before defaults and refusals.
func (s *site) merged() *Policy {
	s.Helper()
	p, err := readSettings(s.opts)
	s.must(err)
	return p
}

func (s *site) trusted() *site {
	s.Helper()
	s.must(s.merged().GrantTrust())
	return s
}

// refusal returns Load's error and its hint.
func (s *site) refusal() string {
	s.Helper()
	_, err := Load(s.opts)
	if err == nil {
		s.Fatal("Load succeeded")
	}
	message := err.Error()
	if e, ok := errors.AsType[*Error](err); ok {
		message += "\n" + e.Hint
	}
	return strings.ReplaceAll(message, s.root+"/", "")
}

// expect checks lines such as "read home/x deny" and "connect a.test:443 ask".
func (s *site) expect(lines ...string) {
	s.Helper()
	p := s.load()
	for _, line := range lines {
		op, rest, _ := strings.Cut(line, " ")
		cut := strings.LastIndexByte(rest, ' ')
		target, want := rest[:cut], Verdict(rest[cut+1:])
		var d Decision
		switch op {
		case "read":
			d = p.CheckRead(s.path(target))
		case "write":
			d = p.CheckWrite(s.path(target))
		default:
			d = p.Network.CheckConnect(s.target(target))
		}
		if d.Verdict != want {
			s.Errorf("%s %s: %s by %v, want %s", op, target, d.Verdict, d.Rule, want)
		}
	}
}

func (s *site) target(text string) hostport.Target {
	s.Helper()
	t, err := hostport.Parse(text, 443)
	s.must(err)
	return t
}

func (s *site) notices() string {
	s.Helper()
	var lines []string
	for _, n := range s.merged().Notices {
		lines = append(lines, strings.TrimSpace(n.Text+" "+n.Hint))
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), s.root+"/", "")
}

func (s *site) contains(got string, want ...string) {
	s.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			s.Errorf("%q lacks %q", got, w)
		}
	}
}

func inSandbox(keys string) string     { return `{"sandbox": {` + keys + `}}` }
func inFilesystem(keys string) string  { return inSandbox(`"filesystem": {` + keys + `}`) }
func inNetwork(keys string) string     { return inSandbox(`"network": {` + keys + `}`) }
func inCredentials(keys string) string { return inSandbox(`"credentials": {` + keys + `}`) }
func inPermissions(keys string) string { return `{"permissions": {` + keys + `}}` }

// A scenario is some files, and what the policy then says; see site.expect.
type scenario struct {
	name  string
	files layout
	want  []string
}

// runScenarios trusts each repository first, so that only scopes and locks are at work.
func runScenarios(t *testing.T, scenarios []scenario) {
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) { newSite(t, sc.files).trusted().expect(sc.want...) })
	}
}
