package held

import "testing"

func TestWhatLoosens(t *testing.T) {
	file := func(text string) File {
		if text == "" {
			return File{}
		}
		return NewFile(Plain, []byte(text))
	}
	for _, c := range []struct {
		path, old, now string
		loosens        bool
	}{
		{".vscode/settings.json", "a", "", false},
		{".claude/commands/y.md", "a", "b", false},
		{".claude/skills/s/data.json", "a", "", false},
		{".claude/worktrees/w/.envrc", "a", "", false},
		{".claude/hooks/guard.sh", "", "a", false},
		{".claude/hooks/guard.sh", "a", "b", true},
		{".github/hooks/h.json", "", "{}", true},
		{".codex/config.toml", "a", "b", true},
		{".git/hooks/pre-commit", "a", "", true},
		{".githooks/pre-commit", "a", "b", false},
		{".claude/settings.json", `{"permissions":{"allow":["a"]}}`, "", false},
		{".claude/settings.json", `{"permissions":{"deny":["a"]}}`, "", true},
		{".claude/settings.json", "", `{"permissions":{"allow":["a"]}}`, true},
		{".claude/settings.json", `{"permissions":{"deny":["a"]}}`, `{"model":"m","permissions":{"deny":["b","a"]}}`, false},
		{".claude/settings.json", `{"permissions":{"deny":["a"]}}`, `{"permissions":{"deny":["a","Read(!x)"]}}`, true},
		{".claude/settings.json", `{"hooks":{"PreToolUse":[]}}`, `{}`, true},
		{".claude/settings.json", `{}`, `{"env":{"model":"x"}}`, true},
		{".claude/settings.json", `{}`, `{} // not JSON`, true},
		{".sbx.json", `{"sandbox":{"network":{"allowedDomains":["a","b"]}}}`, `{"sandbox":{"network":{"allowedDomains":["a"]}}}`, false},
		{".sbx.json", `{"sandbox":{"enabled":true}}`, `{}`, true},
	} {
		if got := roleOf("/project/" + c.path).loosens(Change{Old: file(c.old), New: file(c.now)}); got != c.loosens {
			t.Errorf("%s, from %q to %q: loosens is %v", c.path, c.old, c.now, got)
		}
	}
}
