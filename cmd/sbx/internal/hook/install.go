package hook

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/profile"
)

// An Installation is sbx's entries in one settings file of an agent.
type Installation struct {
	Agent  *Agent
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
	switch a := in.Agent; {
	case in.Scope == profile.ScopeUser:
		return filepath.Join(a.configDir(in.Places, in.Env), a.userFile), nil
	case in.Scope == profile.ScopeProject && a.projectFile != "":
		return filepath.Join(in.Places.Workspace, a.projectFile), nil
	case in.Scope == profile.ScopeLocal && a.localFile != "":
		return filepath.Join(in.Places.Workspace, a.localFile), nil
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
