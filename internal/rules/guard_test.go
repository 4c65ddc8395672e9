package rules

import "testing"

func guardedRules() *RuleSet {
	grant := func(base string, guard Guard) *FileRule {
		lifted := []Pattern{{Base: "/vendor/w/open"}, {Base: "/vendor/w/r/.git/hooks"}}
		return &FileRule{PathRule: Literal(Rule{}, base), Effect: GrantWrite, Guard: guard, Lifted: lifted}
	}
	generated := &FileRule{PathRule: PathRule{Pattern: Pattern{Base: "/vendor/w/src", Glob: []string{"**", "*.gen"}}}, Effect: DenyWrite}
	return NewRuleSet(grant("/vendor/w", GuardProjects), grant("/vendor/w/tmp", GuardNever), grant("/other", GuardRepos), grant("/cache", GuardNothing), generated)
}

func TestGuards(t *testing.T) {
	rules := guardedRules()
	isGitDir := func(dir string) bool { return dir == "/vendor/w/bare" }
	for path, closed := range map[string]bool{
		"/vendor/w/a/b/.envrc": true, "/vendor/w/a/.claude/skills/x": true, "/vendor/w/.vscode/node_modules/x": true,
		"/vendor/w/a/.claude": false, "/vendor/w/a/.claude/skillset": false, "/vendor/w/a/.bashrc": false,
		"/vendor/w/node_modules.old/a/.envrc": false, "/vendor/w/open/.envrc": false, "/vendor/w/tmp/.envrc": false, "/other/.envrc": false,

		"/vendor/w/a/.git/hooks/x/y": true, "/vendor/w/bare/config": true, "/other/a/.git/commondir": true, "/vendor/w/r/.git/config": true,
		"/vendor/w/r/.git/hooks/x": false, "/vendor/w/a/config": false, "/vendor/w/a/.git/refs/heads/config": false,
		"/vendor/w/vendor/a/.git/config": false, "/cache/a/.git/config": false,
	} {
		writable := rules.Access(path) == Writable
		if got := !writable || rules.GuardedGitPart(path, isGitDir) != ""; got != closed || writable != rules.Write(path).Allowed() {
			t.Errorf("%s: closed is %v, want %v", path, got, closed)
		}
	}
}

func TestDiffersBeneath(t *testing.T) {
	rules := guardedRules()
	for pair, want := range map[[2]string]bool{
		{"a", "b/c"}: false, {"src/a", "src/b/c"}: false, {"target/a", "node_modules/b"}: false, {"a/.claude", "b/.claude"}: false,
		{"a", "src/a"}: true, {"a", "target"}: true, {"a", "b/.github"}: true, {"a", "open/a"}: true, {"a", "r"}: true,
	} {
		a, b := "/vendor/w/"+pair[0], "/vendor/w/"+pair[1]
		if rules.DiffersBeneath(a, b) != want || rules.DiffersBeneath(b, a) != want {
			t.Errorf("%s and %s: want %v", a, b, want)
		}
	}
}
