package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/profile"
)

// A settingsFile is what one of an agent's files says about hooks. The agents' formats differ little.
type settingsFile struct {
	path  string
	Hooks struct {
		// JSON keys match in any case, so PreToolUse is Cursor's preToolUse too.
		PreToolUse, BeforeTool []entry
		// PermissionRequest hooks can answer the questions that are meant for a person.
		PermissionRequest []entry
	}
	Env struct {
		Prefix *string `json:"CLAUDE_CODE_SHELL_PREFIX"`
	}
	// These two are Claude Code's.
	Permissions, AllowManagedPermissionRulesOnly json.RawMessage `toml:"-"`

	DisableAllHooks *bool
	HooksConfig     struct{ Enabled *bool }
	// EnabledPlugins is Claude Code's and Plugins is Codex's. Both name a plugin NAME@MARKETPLACE.
	EnabledPlugins map[string]json.RawMessage         `toml:"-"`
	Plugins        map[string]struct{ Enabled *bool } `json:"-"`
}

// An entry is a hook, or a group of them under one matcher.
type entry struct {
	Matcher, Type, Name, Command, URL string
	Async                             bool
	Hooks                             []entry
}

func (f settingsFile) prefix() string { return *cmp.Or(f.Env.Prefix, new("")) }

func (e entry) name() string { return cmp.Or(e.Command, e.URL, e.Type) }

// beforeTool returns the file's hooks for tool calls.
func (f settingsFile) beforeTool() []entry {
	return flatten(slices.Concat(f.Hooks.PreToolUse, f.Hooks.BeforeTool))
}

// flatten returns the hooks in order, each with its group's matcher.
func flatten(groups []entry) (hooks []entry) {
	for _, group := range groups {
		if group.Hooks == nil {
			hooks = append(hooks, group)
		}
		for _, h := range group.Hooks {
			h.Matcher = group.Matcher
			hooks = append(hooks, h)
		}
	}
	return hooks
}

// systemDir returns the directory of an agent's settings for all users, by its names on Linux and macOS.
func systemDir(linux, mac string) string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/" + mac
	}
	return "/etc/" + linux
}

// settings reads those of the agent's files that exist, and then those of its plugins.
func (a *Agent) settings(policy *profile.Policy, env profile.Environ) (files []settingsFile, err error) {
	read := func(paths []string) {
		for _, path := range paths {
			f, readErr := readSettings(path)
			if readErr == nil {
				files = append(files, f)
			} else if !isAbsent(readErr) {
				err = cmp.Or(err, readErr)
			}
		}
	}
	config := a.configDir(policy.Places, env)
	read(a.settingsPaths(config, policy, env))
	enabled := map[string]bool{}
	for _, f := range files {
		for name, on := range f.EnabledPlugins {
			enabled[name] = string(on) != "false"
		}
		for name, plugin := range f.Plugins {
			enabled[name] = plugin.Enabled == nil || *plugin.Enabled
		}
	}
	for _, name := range slices.Sorted(maps.Keys(enabled)) {
		if enabled[name] {
			read(a.pluginPaths(config, name))
		}
	}
	return files, err
}

// isAbsent is also true of a directory, which may be a running sandbox's reservation of the name.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) || errors.Is(err, jsonfile.ErrEmpty)
}

func readSettings(path string) (settingsFile, error) {
	f := settingsFile{path: path}
	if filepath.Ext(path) != ".toml" {
		err := readJSON(path, &f)
		return f, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return f, err
	}
	if err := toml.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &f); err != nil {
		return f, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// readJSON skips a value of the wrong type, as the agents do.
func readJSON[T any](path string, into *T) error {
	doc, err := jsonfile.Read(path)
	if err != nil {
		return err
	}
	data, err := hujson.Standardize(doc.Bytes())
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return nil
	}
	return err
}
