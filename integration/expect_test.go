package integration

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sbx/examples"
)

func testedPlatforms() []string {
	if runtime.GOOS == "darwin" {
		return []string{"macos"}
	}
	return []string{"linux", "macos"}
}

// tree lists everything under dir with its size and modification time.
func tree(t *testing.T, dir string) string {
	var b strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&b, path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return b.String()
}

func TestExpectationsHoldAndChangeNothing(t *testing.T) {
	t.Parallel()
	w, site := newWorld(t), serveHTTP(t, "127.0.0.1", nil)
	w.env = append(w.env, "SET=1", "SECRET=1", "MASKED=a-value-that-is-masked")
	for _, name := range []string{"src/main.go", "a b#c", "~/.ssh/id_ed25519", "~/token", "locked/file", ".git/hooks/pre-push"} {
		w.write(name, "the text of the file")
	}
	must(t, os.Symlink(w.path("~/.ssh/id_ed25519"), w.path("link")))
	settings := `{"sandbox": {"filesystem": {"denyWrite": ["locked", "later/keep"]}, "network": {"allowedDomains": ["a.test", "localhost:` + site.port + `"]},
		"credentials": {"files": [{"path": "~/token", "mode": "mask"}],
		"envVars": [{"name": "SECRET", "mode": "deny"}, {"name": "UNSET_SECRET", "mode": "deny"}, {"name": "MASKED", "mode": "mask"}]}}}`
	lines := []string{
		"allow read src/main.go", "allow read src", `allow read "a b#c" # a comment`, `allow write a\ b#c`, "allow read missing", `allow read '*'\?`,
		"deny read ~/.ssh/id_ed25519", "deny read '~/.ssh/missing'", "deny read ~/.aws/credentials", "deny read link", "deny read ~/token",
		"allow write src/main.go", "allow write src", "allow write build/out", "allow write later/else", "allow write /dev/null",
		"deny write .git/hooks/pre-commit", "deny write .git/hooks/pre-push", "deny write .git/hooks", "deny write .sbx.json", "deny write .vscode/tasks.json",
		"deny write locked/file", "deny write later/keep", "deny write ~/new", "deny write link",
		"allow connect a.test:443", "allow connect https://a.test/x", "allow connect localhost:" + site.port, "deny connect example.com:443", "deny connect localhost:1",
		"allow env SET", "allow env UNSET", "deny env SECRET", "deny env UNSET_SECRET", "deny env MASKED",
	}
	var opposites []string
	for _, line := range lines {
		want, rest, _ := strings.Cut(line, " ")
		opposites = append(opposites, map[string]string{"allow": "deny ", "deny": "allow "}[want]+rest)
	}
	// As an editor on Windows saves it.
	w.write("good", "\ufeff# comment\r\n\r\n"+strings.Join(lines, "\r\n"))
	w.write("bad", strings.Join(opposites, "\n"))
	before := tree(t, w.project) + tree(t, w.path("~/.ssh"))
	placeholders := strings.Replace(settings, `{"denyWrite"`, `{"placeholders": true, "denyWrite"`, 1)
	if !differs(t) {
		w.sbx("test", "--settings", placeholders, "good").ok()
		w.sbx("test", "--settings", placeholders, "bad").exit(1).out("\n0 passed")
	}
	for _, platform := range testedPlatforms() {
		w.sbx("test", "--platform", platform, "--settings", settings, "good").ok().out(fmt.Sprint(len(lines), " passed, 0 failed on ", platform))
		w.sbx("test", "--platform", platform, "--settings", settings, "bad").exit(1).out(fmt.Sprint("\n0 passed, ", len(lines), " failed")).
			out(`rule: denyWrite "locked"`).out("rule: not in allowedDomains")
	}
	if after := tree(t, w.project) + tree(t, w.path("~/.ssh")); after != before {
		t.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
	if site.requests.Load() != 0 {
		t.Error("a connect line reached the server")
	}
}

func TestOnlyTheSandboxMakesADenyHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, os.Chmod(w.write("closed", ""), 0))
	w.write("file", "deny read missing\ndeny read closed\ndeny write closed\ndeny env UNSET\ndeny run no-such-program\ndeny run cat missing\ndeny run sh -c 'cat < missing'\n")
	w.sbx("test", "file").exit(1).out("0 passed, 7 failed")
	need(t, "curl")
	broken := serveHTTP(t, "127.0.0.1", http.NotFoundHandler())
	w.write("file", "deny run curl -f --noproxy '' "+broken.url)
	w.sbx("test", "file").ok()
	w.sbx("test", "--allow-host", "127.0.0.1:"+broken.port, "file").exit(1).out("refused nothing")
	w.write("file", "deny read missing\ndeny read closed\ndeny run touch ~/new\nallow run touch 'a b'\n")
	w.sbx("test", "--deny-read", "missing", "--deny-read", "closed", "file").ok().out("4 passed")
	if !w.exists("a b") {
		t.Error("the run line did not run")
	}
	// The probe is sbx itself, which must run even from a hidden place.
	w.sbx("test", "--deny-read", "missing", "--deny-read", "closed", "--deny-read", filepath.Dir(sbxPath), "file").ok()
}

func TestRunLinesMeetTheCommandRules(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const settings = `{"permissions": {"deny": ["Bash(touch denied)"]}, "sandbox": {"excludedCommands": ["mkdir *"]}}`
	w.write("good", "deny run touch denied\nallow run mkdir ~/outside\n")
	w.write("bad", "allow run touch denied\ndeny run mkdir ~/outside\n")
	for _, platform := range testedPlatforms() {
		w.sbx("test", "--platform", platform, "--settings", settings, "good").ok().out("2 passed").out("not tried")
		w.sbx("test", "--platform", platform, "--settings", settings, "bad").exit(1).out("0 passed, 2 failed").out("Bash(touch denied)").out("excludedCommands")
	}
	if w.exists("denied") || w.exists("~/outside") {
		t.Error("a line ran")
	}
}

func TestExpectationFormats(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("file", "allow write a\ndeny write '<b>&'\nallow run sh -c 'printf \"oh\\033no\"; exit 3'\n")
	w.sbx("test", "file").exit(1).out("ok   file:1: allow write a\nFAIL file:2: deny write '<b>&'\n     allowed\n     rule: the workspace").
		out("failed: exit status 3\n     | oh\\x1bno")
	var report struct {
		OK, Simulated bool
		Results       []struct {
			Line   int
			Status string
			Rule   struct{ Key string }
		}
	}
	must(t, json.Unmarshal([]byte(w.sbx("test", "--format", "json", "file").exit(1).stdout), &report))
	if r := report.Results; report.OK || report.Simulated || len(r) != 3 || r[1].Line != 2 || r[1].Status != "failed" || r[1].Rule.Key != "the workspace" {
		t.Errorf("JSON: %+v", report)
	}
	var junit struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	must(t, xml.Unmarshal([]byte(w.sbx("test", "--format", "junit", "file").exit(1).out(`tests="3" failures="2"`).stdout), &junit))
	if len(junit.Failures) != 2 || !strings.Contains(junit.Failures[0], "the workspace") {
		t.Errorf("JUnit: %q", junit.Failures)
	}
	if runtime.GOOS == "linux" {
		w.sbx("test", "--platform", "macos", "file").exit(1).out("skip file:3").out("a simulation")
	}
	w.sbx("profile", "--platform", "macos").ok().out("(deny default)")
	w.sbx("profile", "--platform", "linux", "--settings", `{"sandbox": {"backend": "bubblewrap"}}`).ok().out("--unshare-net")
	w.sbx("profile", "--platform", "windows").exit(125).says("linux or macos")
}

func TestMalformedExpectations(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for line, want := range map[string]string{
		"permit read a": "not allow or deny", "deny raed a": `did you mean "read"`, "deny read": "target is missing", "deny read ''": "target is missing",
		"deny read a/*": "wildcard", "deny read a b": "one target", "deny read 'a": "quote", "deny read $HOME/a": "cannot expand $HOME", "allow run a && b": "sh -c",
		"deny connect a.test:99999": "HOST:PORT", "deny env A=b": "name of a variable", "deny read " + strings.Repeat("a", 9000): "longer than",
	} {
		w.write("file", "allow run touch ran\n\n"+line)
		w.sbx("test", "file").exit(125).says("file:3: ").says(want)
	}
	w.write("file", "# nothing\n")
	w.sbx("test", "file").exit(125).says("no expectations")
	w.sbx("test", "missing").exit(125).says("missing")
	if w.exists("ran") {
		t.Error("a line of a malformed file ran")
	}
}

// The example passes, and fails once any one rule is taken out of its settings.
func TestExamplePolicy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	example, err := fs.Sub(examples.Files, "policy")
	must(t, err)
	must(t, os.CopyFS(w.project, example))
	settings := w.read("settings.json")
	rules := []string{`"secrets", `, `, "~/Documents"`, `"secrets/README.md"`, `"migrations"`, `"*.npmjs.org"`, `"replicate.npmjs.org"`, `{"name": "INTERNAL_URL", "mode": "deny"}`}
	for _, rule := range slices.Insert(rules, 0, "") {
		w.write("settings.json", strings.Replace(settings, rule, "", 1))
		for _, platform := range testedPlatforms() {
			w.sbx("test", "--platform", platform, "--settings", "settings.json", "policy.expect").exit(min(len(rule), 1))
		}
	}
}
