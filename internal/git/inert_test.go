package git

import (
	"os"
	"path/filepath"
	"testing"
)

func anywhere(string) bool { return true }

func parse(t *testing.T, text string) Config {
	t.Helper()
	config, err := ParseConfig([]byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return config
}

func TestInertKeysHaveValuesThatAreNot(t *testing.T) {
	const url = "\nurl = https://a.test/x"
	for _, c := range []struct{ inert, not string }{
		{"[extensions] refStorage = files", "[extensions] refStorage = files://other/.git"},
		{"[extensions] refStorage = reftable", "[extensions] refStorage = reftable:///other"},
		{"[extensions] objectFormat = sha256", "[extensions] objectFormat = x"},
		{"[core] repositoryFormatVersion = 1", "[core] repositoryFormatVersion = 2"},
		{"[user] name = A", `[user] name = A\n`},
		{"[user] name = A", `[user ""] name = A`},
		{`[branch "b"] description = - a\nb`, `[branch "b"] merge = --upload-pack=x`},
		{`[remote "o"] promisor` + url, `[remote "--upload-pack=x"] promisor` + url},
		{`[remote "o"] promisor` + url, `[remote "./planted"] promisor`},
		{`[remote "o"] fetch = a:b` + url, `[remote "helper::x"] fetch = a:b`},
		{`[remote "o"] url = ssh://a.test/x`, `[remote "o"] url = ssh://-oProxyCommand=x/y`},
		{`[remote "o"] url = https://a.test/x%20y`, `[remote "o"] url = https://a.test/%0ahost=b.test`},
		{`[submodule "a/b"] active`, `[submodule "../b"] active`},
	} {
		if config := parse(t, c.inert); !config.Inert(config[0], anywhere) {
			t.Errorf("%s should be inert", c.inert)
		}
		if config := parse(t, c.not); config.Inert(config[0], anywhere) {
			t.Errorf("%s should not be inert", c.not)
		}
	}
}

func TestEverydayChangesPassAndDiversionsDoNot(t *testing.T) {
	top := t.TempDir()
	origin, fork, dir := newRepo(t, filepath.Join(top, "origin")), newRepo(t, filepath.Join(top, "fork")), filepath.Join(top, "clone")
	git(t, top, "clone", origin, dir)
	file := filepath.Join(dir, ".git", "config")
	for _, step := range []struct {
		refused string
		args    []string
	}{
		{"", []string{"remote", "add", "-f", "fork", fork}},
		{"", []string{"switch", "-c", "topic", "--track", "origin/main"}},
		{"", []string{"push", "-u", "fork", "topic"}},
		{"", []string{"config", "branch.topic.pushRemote", "fork"}},
		{"branch.topic.pushremote", []string{"branch", "-u", "origin/main"}},
		{"", []string{"branch", "--unset-upstream"}},
		{"", []string{"branch", "-m", "renamed"}},
		{"branch.main.pushremote", []string{"config", "branch.main.pushRemote", "fork"}},
		{"remote.fork.promisor", []string{"config", "remote.fork.promisor", "true"}},
		{"", []string{"config", "remote.origin.promisor", "true"}},
		{"remote.git@a.test:x.url", []string{"config", "remote.git@a.test:x.url", "git@b.test:x"}},
	} {
		before, _ := os.ReadFile(file)
		git(t, dir, step.args...)
		after, _ := os.ReadFile(file)
		if got := RiskyChange(parse(t, string(before)), parse(t, string(after)), anywhere); got != step.refused || string(before) == string(after) {
			t.Errorf("git %q: got %q, want %q, for\n%s", step.args, got, step.refused, after)
		}
		if step.refused != "" {
			write(t, file, string(before))
		}
	}
	const a, b = "[remote \"a\"] url = a.test:x\n", "[remote \"b\"] url = b.test:x\n"
	if RiskyChange(parse(t, a+b), parse(t, b+a), anywhere) == "" {
		t.Error("an added remote can pose as the first")
	}
}
