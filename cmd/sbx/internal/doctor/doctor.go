// Package doctor finds out what this host supports, by running real sandboxes.
package doctor

import (
	"errors"
	"os"

	"sbx/cmd/sbx/internal/hook"
	"sbx/profile"
)

// A Status is how a check went.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Limited means that the boundary holds, but something will not work inside.
	Limited Status = "limited"
	// Exposed means that the settings leave a secret in the command's sight, or an agent without a sandbox.
	Exposed Status = "exposed"
	Failed  Status = "failed"
)

// A Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A Result is all the findings. OK is set if none Failed.
type Result struct {
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
}

func (r *Result) add(name string, status Status, detail, fix string) {
	r.Checks = append(r.Checks, Check{name, status, detail, fix})
	r.OK = r.OK && status != Failed
}

func (r *Result) fail(name string, err error) {
	fix := ""
	if e, ok := errors.AsType[*profile.Error](err); ok {
		fix = e.Hint
	}
	r.add(name, Failed, err.Error(), fix)
}

// Examine checks the settings and the host, tries the boundary, checks the agents, and looks for secrets.
func Examine(settings profile.Options) Result {
	r := Result{OK: true}
	policy, err := profile.Load(settings)
	if err != nil {
		r.fail("settings", err)
		return r
	}
	r.add("settings", OK, "read without error", "")
	if r.host(policy) {
		r.probe(policy)
	}
	if settings.Env == nil {
		settings.Env = os.Environ()
	}
	r.agents(policy, settings.Env)
	r.secrets(policy, settings.Env)
	return r
}

// agents checks each agent that is installed, as it would start in this workspace.
func (r *Result) agents(policy *profile.Policy, env profile.Environ) {
	self, _ := os.Executable() // then only a program named sbx counts as this one
	for _, found := range hook.Examine(policy, env, self) {
		name, file := "agent "+found.Agent.Name, policy.Places.Tilde(found.File)
		install := "run `sbx hook install " + found.Agent.Installer().Name + "`"
		switch {
		case found.File == "":
			r.add(name, Exposed, "its commands are not sandboxed", install)
		case found.Err != nil:
			r.fail(name, found.Err)
		case found.Borrowed:
			r.add(name, Limited, "its commands are sandboxed only while it loads Claude Code's hooks ("+file+")", install)
		case found.Means == hook.ByShell:
			r.add(name, OK, "sbx is its shell, and judges its calls ("+file+")", "")
		case found.Means == hook.ByRefusal:
			r.add(name, OK, "a command is refused unless it goes through sbx ("+file+")", "")
		case found.Agent.Name == hook.Claude:
			r.add(name, Limited, "commands are rewritten: they have no aliases, and another hook would stop them ("+file+")", install+" again")
		default:
			r.add(name, OK, "commands are rewritten, and no other hook can undo that ("+file+")", "")
		}
	}
}
