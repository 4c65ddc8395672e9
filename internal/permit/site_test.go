package permit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	_ "unsafe" // for linkname

	"sbx/internal/fspath"
	"sbx/profile"
)

//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func TestMain(m *testing.M) {
	managedDir = "$HOME/managed"
	os.Exit(m.Run())
}

// A site is a throwaway home with a project beside it.
type site struct {
	t                   *testing.T
	root, home, project string
}

func newSite(t *testing.T) *site {
	root := fspath.RealPath(t.TempDir())
	s := &site{t, root, filepath.Join(root, "home"), filepath.Join(root, "project")}
	s.write("../home/.keep", "")
	s.write(".keep", "")
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) write(name, content string) {
	path := filepath.Join(s.project, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.must(os.WriteFile(path, []byte(content), 0o755))
}

// judge loads rules such as "deny Bash(rm *)". One that starts with a quote is a
// key of "sandbox", and one that starts with "+" a key of "permissions".
func (s *site) judge(mode Mode, rules ...string) *Judge {
	s.t.Helper()
	lists := map[string][]string{}
	var sandbox, permissions []string
	for _, rule := range rules {
		if list, text, _ := strings.Cut(rule, " "); rule[0] == '"' {
			sandbox = append(sandbox, rule)
		} else if rule[0] == '+' {
			permissions = append(permissions, rule[1:])
		} else {
			lists[list] = append(lists[list], text)
		}
	}
	for list, texts := range lists {
		data, err := json.Marshal(texts)
		s.must(err)
		permissions = append(permissions, `"`+list+`": `+string(data))
	}
	env := profile.Environ{"HOME=" + s.home, "PATH=/usr/bin:/bin", "TMPDIR=" + s.root}
	policy, err := profile.Load(profile.Options{
		Env: env, Dir: s.project,
		Settings: `{"sandbox": {` + strings.Join(sandbox, ",") + `}, "permissions": {` + strings.Join(permissions, ",") + `}}`,
	})
	s.must(err)
	return &Judge{Policy: policy, Mode: mode, Env: env}
}

// call takes the tool's main parameter, or a JSON object.
func (s *site) call(tool, text string) Call {
	s.t.Helper()
	input := With(MainField(tool), text)
	if strings.HasPrefix(text, `{"`) {
		input = nil
		s.must(json.Unmarshal([]byte(text), &input))
	}
	c, err := NewCall(tool, input)
	s.must(err)
	return c
}

func (s *site) want(j *Judge, verdict profile.Verdict, tool string, inputs ...string) {
	s.t.Helper()
	for _, input := range inputs {
		if d := j.Decide(s.call(tool, input)); d.Verdict != verdict {
			s.t.Errorf("%s %.200q in %s mode: %s (%s), want %s", tool, input, j.Mode, d.Verdict, d.Why(), verdict)
		}
	}
}

const (
	allow = profile.Allow
	ask   = profile.Ask
	deny  = profile.Deny
)

type list = []string

const autoAllow = `"autoAllowBashIfSandboxed": true`
