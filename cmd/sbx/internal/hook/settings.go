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
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/profile"
)

// A settingsFile is what one of an agent's files says about hooks. The agents' formats differ little.
type settingsFile struct {
	path string
	// Hooks has a list for each event.
	Hooks map[string][]entry `toml:"-"`
	Env   struct {
		Prefix *string `json:"CLAUDE_CODE_SHELL_PREFIX"`
	}
	// These two are Claude Code's.
	Permissions, AllowManagedPermissionRulesOnly json.RawMessage `toml:"-"`

	// These two say how Gemini CLI and Qwen Code search.
	Tools   struct{ UseRipgrep *bool }              `toml:"-"`
	Context struct{ FileFiltering json.RawMessage } `toml:"-"`

	DisableAllHooks *bool
	HooksConfig     struct{ Enabled *bool }
	// EnabledPlugins is Claude Code's and Plugins is Codex's. Both name a plugin NAME@MARKETPLACE.
	EnabledPlugins map[string]json.RawMessage         `toml:"-"`
	Plugins        map[string]struct{ Enabled *bool } `json:"-"`
}

// An entry is a hook, or a group of them under one matcher.
type entry struct {
	Matcher, Type, Name, Command, URL string
	// Bash and Exec are Copilot's other ways to give the command.
	Bash, Exec string
	Async      bool
	Hooks      []entry
}

func (f settingsFile) prefix() string { return *cmp.Or(f.Env.Prefix, new("")) }

func (f settingsFile) allowsRipgrep() bool { return *cmp.Or(f.Tools.UseRipgrep, new(true)) }

func (e entry) name() string { return cmp.Or(e.Command, e.Bash, e.Exec, e.URL, e.Type) }

// on returns the file's hooks for an event. Agents take its name in several spellings.
func (f settingsFile) on(event string) (hooks []entry) {
	for _, name := range slices.Sorted(maps.Keys(f.Hooks)) {
		if strings.EqualFold(strings.ReplaceAll(name, "_", ""), strings.ReplaceAll(event, "_", "")) {
			hooks = append(hooks, flatten(f.Hooks[name])...)
		}
	}
	return hooks
}

// oneHook returns a file that has just that hook.
func oneHook(path, event, command string) settingsFile {
	return settingsFile{path: path, Hooks: map[string][]entry{event: {{Command: command}}}}
}

// upwards returns the workspace and its parents, short of the home directory.
func upwards(places profile.Places) (dirs []string) {
	for dir := places.Workspace; dir != "/" && dir != places.Home; dir = fspath.Parent(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// matching returns the files in dir that match a pattern.
func matching(dir, pattern string) (paths []string) {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // the pattern is well formed
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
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
			f, readErr := a.readHooks(path)
			if readErr == nil {
				files = append(files, f)
			} else if !isAbsent(readErr) {
				err = cmp.Or(err, readErr)
			}
		}
	}
	config := a.configDir(policy.Places, env)
	if a.settingsPaths != nil {
		read(a.settingsPaths(config, policy, env))
	} else {
		read([]string{filepath.Join(config, a.userFile), filepath.Join(policy.Places.Workspace, a.projectFile)})
	}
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

// readHooks takes a program for a file with one hook: sbx's call if it is sbx's own, or else its path.
func (a *Agent) readHooks(path string) (settingsFile, error) {
	if filepath.Base(path) == a.bareFile {
		f := settingsFile{path: path}
		err := readJSON(path, &f.Hooks)
		return f, err
	} else if a.script == nil && (a.isHook == nil || filepath.Ext(path) == ".json") {
		return readSettings(path)
	}
	data, err := os.ReadFile(path)
	if call := scriptCall(string(data)); call != "" {
		return oneHook(path, a.toolEvent, call), nil
	} else if a.isHook != nil && a.isHook(path, string(data)) {
		return oneHook(path, a.toolEvent, path), err
	}
	return settingsFile{path: path}, err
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
	// Its table of hooks holds more than lists.
	var lists struct {
		Hooks struct{ PreToolUse, PermissionRequest []entry }
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if err := cmp.Or(toml.Unmarshal(data, &f), toml.Unmarshal(data, &lists)); err != nil {
		return f, fmt.Errorf("%s: %w", path, err)
	}
	f.Hooks = map[string][]entry{"PreToolUse": lists.Hooks.PreToolUse, "PermissionRequest": lists.Hooks.PermissionRequest}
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
