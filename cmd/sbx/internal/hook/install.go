package hook

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// An Installation is sbx's entries in one scope of an agent's settings.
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

// File returns the file that gets the hooks.
func (in Installation) File() (string, error) {
	switch a := in.Agent; {
	case in.Scope == profile.ScopeUser:
		return filepath.Join(a.configDir(in.Places, in.Env), a.userFile), nil
	case in.Scope == profile.ScopeProject && a.projectFile != "":
		return filepath.Join(in.Places.Workspace, a.projectFile), nil
	case in.Scope == profile.ScopeLocal && a.localFile != "":
		return filepath.Join(in.Places.Workspace, a.localFile), nil
	}
	return "", fmt.Errorf("%s has no %q scope: the scopes are user and, for some agents, project and local", in.Agent, in.Scope)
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

// A part of an installation is one file.
type part interface {
	install(dryRun bool) (Change, error)
	uninstall(dryRun bool) (Change, error)
}

// parts returns the file with the hooks last, as it rests on the others.
func (in Installation) parts() (parts []part, err error) {
	file, err := in.File()
	if err != nil {
		return nil, err
	}
	if in.Agent.companions != nil {
		parts = in.Agent.companions(in, file)
	}
	if in.Agent.script == nil {
		return append(parts, entries{file, in.add, in.takeOut, in.Agent.dedicated}), nil
	}
	return append(parts, ownFile{file, in.Agent.script(in)}), nil
}

// call returns the arguments by which one hook answers every event.
func (in Installation) call() []string {
	args := []string{in.Program, "hook", in.Agent.Name}
	if !in.Checkpoints {
		args = append(args, "--no-checkpoints")
	}
	for _, command := range in.Beside {
		args = append(args, "--beside", command)
	}
	return args
}

// Install adds the hooks, in place of any that sbx added before. The last Change is that of [Installation.File].
func (in Installation) Install(dryRun bool) ([]Change, error) {
	if call := shell.Join(in.call()); in.Agent.script != nil && text.Escape(call) != call { // it stands in a comment
		return nil, fmt.Errorf("there is a control character in %s", call)
	}
	return in.each(dryRun, part.install)
}

// Uninstall removes them.
func (in Installation) Uninstall(dryRun bool) ([]Change, error) {
	return in.each(dryRun, part.uninstall)
}

// each tries every part first, so that a fault in one file leaves all as they were.
func (in Installation) each(dryRun bool, do func(part, bool) (Change, error)) ([]Change, error) {
	parts, err := in.parts()
	if err != nil {
		return nil, err
	}
	changes := make([]Change, len(parts))
	for _, dry := range slices.Compact([]bool{true, dryRun}) {
		for i, p := range parts {
			if changes[i], err = do(p, dry); err != nil {
				return nil, err
			}
		}
	}
	return changes, nil
}

func (in Installation) takeOut(doc *jsonfile.Document) error {
	enabled := doc.Find("sandbox", "enabled")
	if restore := in.remove(doc); restore && jsonfile.Literal(enabled) == "false" {
		enabled.Value = hujson.Bool(true)
	}
	return nil
}
