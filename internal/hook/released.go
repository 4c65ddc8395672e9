package hook

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/profile"
)

// An installation by the first release has no shell prefix, so Claude Code's commands rest on a rewrite.

// otherSources returns the hooks that Claude Code may have from outside its settings files.
func (h *Hook) otherSources(places profile.Places) (files []settingsFile) {
	// A skill or subagent brings the hooks in its front matter while it is in use.
	for _, dir := range []string{places.ClaudeConfig, filepath.Join(places.Workspace, ".claude")} {
		for _, pattern := range []string{"skills/*/SKILL.md", "agents/*.md", "commands/*.md"} {
			names, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are well formed
			for _, name := range names {
				text, _ := os.ReadFile(filepath.Join(dir, name)) // nor can Claude Code read it
				if front, _, _ := bytes.Cut(text, []byte("\n---")); bytes.HasPrefix(front, []byte("---")) && bytes.Contains(front, []byte("PreToolUse:")) {
					f := settingsFile{path: filepath.Join(dir, name)}
					f.Hooks.PreToolUse = []entry{{Command: "PreToolUse"}}
					files = append(files, f)
				}
			}
		}
	}
	cmdline, _ := os.ReadFile("/proc/" + h.Env.Get("CLAUDE_PID") + "/cmdline") // Linux only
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
