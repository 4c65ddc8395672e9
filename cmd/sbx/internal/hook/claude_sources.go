package hook

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/profile"
)

// claudeOtherHooks returns the hooks that Claude Code may have from outside its settings files.
func claudeOtherHooks(places profile.Places, env profile.Environ) (files []settingsFile) {
	// A skill or subagent brings the hooks in its front matter while it is in use.
	for _, dir := range []string{places.ClaudeConfig, filepath.Join(places.Workspace, ".claude")} {
		skills, _ := fs.Glob(os.DirFS(dir), "skills/*/SKILL.md") // the pattern is well formed
		for _, root := range append(skills, "agents", "commands") {
			_ = fs.WalkDir(os.DirFS(dir), root, func(name string, _ fs.DirEntry, _ error) error { // it returns no error
				if path := filepath.Join(dir, name); filepath.Ext(name) == ".md" && bringsHook(path) {
					files = append(files, oneHook(path, "PreToolUse", "PreToolUse"))
				}
				return nil
			})
		}
	}
	cmdline, _ := os.ReadFile("/proc/" + env.Get("CLAUDE_PID") + "/cmdline") // Linux only
	args := strings.Split(string(cmdline), "\x00")
	for i, arg := range args[:len(args)-1] {
		flag, value, joined := strings.Cut(arg, "=")
		if !joined {
			value = args[i+1]
		}
		f := settingsFile{path: flag}
		if flag == "--plugin-dir" {
			value += "/hooks/hooks.json"
		} else if flag != "--settings" {
			continue
		}
		if json.Unmarshal([]byte(value), &f) != nil {
			if !filepath.IsAbs(value) {
				value = filepath.Join(places.Workspace, value)
			}
			f, _ = readSettings(value) // Claude Code does not start without it
		}
		files = append(files, f)
	}
	return files
}

// bringsHook reports whether a Markdown file's front matter names the event before a tool call.
func bringsHook(path string) bool {
	text, _ := os.ReadFile(path) // nor can Claude Code read it
	front, _, _ := strings.Cut(strings.TrimPrefix(string(text), "\ufeff"), "\n---")
	return strings.HasPrefix(front, "---") && strings.Contains(strings.NewReplacer(`"`, "", "'", "", " ", "").Replace(front), "PreToolUse:")
}
