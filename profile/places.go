package profile

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
)

// Places are the directories that a policy is anchored to. All are absolute;
// Home, Dir and Workspace hold no symbolic link.
type Places struct {
	Home      string `json:"home"`
	Dir       string `json:"dir"` // where the command starts
	Workspace string `json:"workspace"`
	// ClaudeConfig is $CLAUDE_CONFIG_DIR, or ~/.claude.
	ClaudeConfig string `json:"claudeConfig"`
	// Config holds the user's sbx settings.
	Config string `json:"config"`
	// State holds sbx's records. No sandboxed command can write to it.
	State string `json:"state"`
	// Common holds those of the records on which all runs must agree. It is where State is with no
	// $XDG_STATE_HOME, which a terminal may set and a desktop not, unless that place cannot be written.
	Common string `json:"-"`
	// Temp and Cache belong to this workspace alone.
	Temp  string `json:"temp"`
	Cache string `json:"cache"`
	// Inside says that the environment is that of a sandbox, where an agent's hook may run.
	Inside bool `json:"-"`
}

// Runs is the directory in which the gates of all the user's sandboxes, and the hooks, meet.
func (p Places) Runs() string { return filepath.Join(p.Common, "runs") }

// maxTempBase leaves room under $TMPDIR for a socket's path, which is limited to 104 bytes.
const maxTempBase = 32

// Locate works out the Places of a run. An empty dir is the current directory,
// and an empty workspace is dir.
func Locate(env Environ, dir, workspace string) (Places, error) {
	home := env.dir("HOME", "")
	if home == "" {
		return Places{}, &Error{errors.New("$HOME is not set to an absolute path"), "sbx needs it to find your settings and the credentials to hide"}
	}
	p := Places{Inside: env.Get("SBX") == "1"}
	var err error
	p.Home = fspath.RealPath(home)
	if p.Dir, err = realDir(dir); err != nil {
		return Places{}, fmt.Errorf("working directory: %w", err)
	}
	p.Workspace = p.Dir
	if workspace != "" {
		if p.Workspace, err = realDir(fspath.Absolute(p.Dir, workspace)); err != nil {
			return Places{}, fmt.Errorf("workspace: %w", err)
		}
	}
	p.ClaudeConfig = filepath.Join(p.Home, ".claude")
	if v := env.Get("CLAUDE_CONFIG_DIR"); v != "" {
		p.ClaudeConfig = fspath.Absolute(p.Workspace, fspath.ExpandHome(v, p.Home))
	}
	p.Config = filepath.Join(env.dir("XDG_CONFIG_HOME", filepath.Join(p.Home, ".config")), "sbx")
	p.State = filepath.Join(env.dir("XDG_STATE_HOME", filepath.Join(p.Home, ".local", "state")), "sbx")
	if p.Common = filepath.Join(p.Home, ".local", "state", "sbx"); p.Common != p.State && !canMake(p.Common) {
		p.Common = p.State
	}
	p.Cache = filepath.Join(fspath.RealPath(env.dir("XDG_CACHE_HOME", filepath.Join(p.Home, ".cache"))), "sbx", p.WorkspaceID())

	base := fspath.RealPath(env.dir("CLAUDE_CODE_TMPDIR", env.dir("TMPDIR", "/tmp")))
	if len(base) > maxTempBase {
		base = fspath.RealPath("/tmp")
	}
	p.Temp = filepath.Join(base, "sbx-"+strconv.Itoa(os.Getuid()), p.WorkspaceID())
	return p, nil
}

// canMake reports whether dir can be written to, once any that are missing on the way have been made.
func canMake(dir string) bool {
	for !fspath.Exists(dir) && dir != "/" {
		dir = fspath.Parent(dir)
	}
	inputs.Note(dir, inputs.Status)
	return unix.Access(dir+"/.", unix.W_OK) == nil
}

// WorkspaceID is a short name for the workspace, stable between runs.
func (p Places) WorkspaceID() string { return pathID(p.Workspace) }

// IsWorkspaceID reports whether name has the form of a [Places.WorkspaceID].
func IsWorkspaceID(name string) bool {
	return len(name) == 16 && strings.Trim(name, "0123456789abcdef") == ""
}

func pathID(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:8])
}

// Tilde spells a path under the home directory with "~".
func (p Places) Tilde(path string) string {
	if p.Home != "/" && fspath.Within(path, p.Home) {
		return "~" + path[len(p.Home):]
	}
	return path
}

// tooBroad reports whether dir is the home directory or a parent of it.
func (p Places) tooBroad(dir string) bool { return fspath.Within(p.Home, dir) }

func realDir(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		inputs.Unwatchable()
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(fspath.RealPath(cwd), dir)
	}
	info, err := inputs.Stat(dir)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	return respell(fspath.RealPath(dir)), nil
}
