package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/profile"
)

// An Installation is sbx's entries in one settings file of an agent.
type Installation struct {
	Agent  Agent
	Scope  profile.Scope
	Places profile.Places
	Env    profile.Environ
	// Program is the path by which the agent is to run sbx.
	Program     string
	Checkpoints bool
	// Beside is as in [Hook].
	Beside []string
}

// File returns the settings file.
func (in Installation) File() (string, error) {
	name, dir := "hooks.json", in.Agent.configDir(in.Places, in.Env)
	if in.Agent == Claude || in.Agent == Gemini {
		name = "settings.json"
	}
	switch project := filepath.Join(in.Places.Workspace, "."+string(in.Agent)); {
	case in.Scope == profile.ScopeUser:
		return filepath.Join(dir, name), nil
	case in.Scope == profile.ScopeProject:
		return filepath.Join(project, name), nil
	case in.Scope == profile.ScopeLocal && in.Agent == Claude:
		return filepath.Join(project, "settings.local.json"), nil
	}
	return "", fmt.Errorf("%s has no %q scope: the scopes are user, project and, for claude, local", in.Agent, in.Scope)
}

// A Change is the result of an edit.
type Change struct {
	File string
	// Text is the file as it is, or would be, afterwards.
	Text    []byte
	Changed bool
	// Flipped says that the agent's own sandbox was turned off, or back on.
	Flipped bool
}

// Install adds the hooks, in place of any that sbx added before.
func (in Installation) Install(dryRun bool) (Change, error) { return in.apply(dryRun, in.add) }

// Uninstall removes them.
func (in Installation) Uninstall(dryRun bool) (Change, error) {
	return in.apply(dryRun, func(doc *jsonfile.Document) error {
		enabled := doc.Find("sandbox", "enabled")
		restore := in.remove(doc)
		if restore && jsonfile.Literal(enabled) == "false" {
			enabled.Value = hujson.Bool(true)
		}
		return nil
	})
}

func (in Installation) apply(dryRun bool, edit func(*jsonfile.Document) error) (c Change, err error) {
	if c.File, err = in.File(); err != nil {
		return c, err
	}
	change := func(doc *jsonfile.Document) error {
		before, was := doc.Bytes(), jsonfile.Literal(doc.Find("sandbox", "enabled"))
		err := edit(doc)
		c.Text = doc.Bytes()
		c.Changed, c.Flipped = !bytes.Equal(before, c.Text), was != jsonfile.Literal(doc.Find("sandbox", "enabled"))
		return err
	}
	doc, err := jsonfile.Read(c.File)
	if errors.Is(err, fs.ErrNotExist) {
		doc, err = jsonfile.Parse(c.File, []byte("{}"))
	}
	if err == nil {
		err = change(doc)
	}
	if err == nil && c.Changed && !dryRun {
		err = jsonfile.Edit(c.File, change)
	}
	if fault, ok := errors.AsType[*jsonfile.Error](err); ok {
		err = &profile.Error{Err: err, Hint: fault.Hint}
	}
	return c, err
}

// An installation by the first release has no shell prefix, so Claude Code's commands rest on a rewrite.

// otherSources returns the hooks that Claude Code may have from outside its settings files.
func (h *Hook) otherSources(places profile.Places) (files []settingsFile) {
	// A skill or subagent brings the hooks in its front matter while it is in use.
	for _, dir := range []string{places.ClaudeConfig, filepath.Join(places.Workspace, ".claude")} {
		skills, _ := fs.Glob(os.DirFS(dir), "skills/*/SKILL.md") // the pattern is well formed
		for _, root := range append(skills, "agents", "commands") {
			_ = fs.WalkDir(os.DirFS(dir), root, func(name string, _ fs.DirEntry, _ error) error { // it returns no error
				if path := filepath.Join(dir, name); filepath.Ext(name) == ".md" && bringsHook(path) {
					f := settingsFile{path: path}
					f.Hooks.PreToolUse = []entry{{Command: "PreToolUse"}}
					files = append(files, f)
				}
				return nil
			})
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

// bringsHook reports whether a Markdown file's front matter names the event before a tool call.
func bringsHook(path string) bool {
	text, _ := os.ReadFile(path) // nor can Claude Code read it
	front, _, _ := strings.Cut(strings.TrimPrefix(string(text), "\ufeff"), "\n---")
	return strings.HasPrefix(front, "---") && strings.Contains(strings.NewReplacer(`"`, "", "'", "", " ", "").Replace(front), "PreToolUse:")
}
