package hook

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/shell"
	"sbx/profile"
)

// A Finding is how an agent stands in one workspace.
type Finding struct {
	Agent *Agent
	// File is the settings file that holds sbx's hook, or "" if none does.
	File string
	// Means is what the sandbox rests on.
	Means Means
	// Borrowed says that the hook was installed for another agent, whose settings this one reads unless that is turned off.
	Borrowed bool
	// Err says why commands would be refused, or not be judged.
	Err error
}

// A Means is a way to put an agent's commands in the sandbox.
type Means int

// The means.
const (
	ByShell Means = iota
	ByRewrite
	// ByRefusal has the model send the sandboxed line itself.
	ByRefusal
)

// Examine returns a Finding for each agent that is installed or has sbx's hook.
func Examine(policy *profile.Policy, env profile.Environ, self string) (findings []Finding) {
	for _, agent := range agents() {
		found := agent.examine(policy, env, self)
		if found.File != "" && !found.Borrowed && agent.userFile != "" || agent.IsPresent(policy.Places, env) {
			findings = append(findings, found)
		}
	}
	return findings
}

func (a *Agent) examine(policy *profile.Policy, env profile.Environ, self string) Finding {
	files, err := a.settings(policy, env)
	found := Finding{Agent: a, Err: err}
	var own *shell.Command
	for _, f := range files {
		for _, e := range f.on(a.toolEvent) {
			if whose, command := ownHook(e.Command, self); a.runs(whose) {
				found.Err = cmp.Or(found.Err, checkProgram(named(whose), command.Words[0].Value))
				if borrowed := whose != a.Installer().Name; own == nil || !borrowed {
					own, found.File, found.Borrowed = command, f.path, borrowed
				}
			}
		}
	}
	if own == nil {
		return Finding{Agent: a}
	}
	program, _ := environ.LookPath(own.Words[0].Value, env) // checkProgram has said so
	h := &Hook{Agent: a, Self: fspath.RealPath(program), Env: env}
	for i, arg := range own.Args() {
		if i > 0 && own.Args()[i-1] == "--beside" {
			h.Beside = append(h.Beside, arg)
		}
	}
	// The agent's environment is what its settings make it.
	h.Env = env.With("", PrefixVariable)
	for _, f := range files {
		if f.Env.Prefix != nil {
			h.Env = env.With(f.prefix(), PrefixVariable).With("any", sessionVariable)
		}
	}
	e, config := &Event{Tool: a.tools[0].name}, a.configDir(policy.Places, env)
	if a.shellInSettings != nil {
		e.Shell = a.shellInSettings(config, policy.Places)
	}
	switch {
	case h.isShell() || h.hasSbxShell(e, policy):
		found.Means = ByShell
	case a.blocksOnly:
		found.Means = ByRefusal
	default:
		found.Means = ByRewrite
	}
	found.Err = cmp.Or(found.Err, checkHooksOn(files), h.checkEnforcement(e, policy), a.checkVersion(policy, env))
	if a.checkInUse != nil {
		found.Err = cmp.Or(found.Err, a.checkInUse(config, policy.Places))
	}
	return found
}

func checkProgram(agent *Agent, program string) error {
	if _, err := exec.LookPath(program); err != nil {
		return &profile.Error{Err: fmt.Errorf("its hook runs %s, which is gone", program), Hint: "run `sbx hook install " + agent.Name + "` again"}
	}
	return nil
}

func checkHooksOn(files []settingsFile) error {
	for _, f := range slices.Backward(files) {
		off, on := f.DisableAllHooks, f.HooksConfig.Enabled
		if off != nil && *off || on != nil && !*on {
			return &profile.Error{Err: errors.New(f.path + " turns all hooks off"), Hint: "remove disableAllHooks or hooksConfig.enabled there"}
		} else if off != nil || on != nil {
			break
		}
	}
	return nil
}

// Notes returns what is left for the user to do. An agent's own sandbox is
// turned off only where the hook is sure to run in its place: sbx cannot start inside it.
func (in Installation) Notes(policy *profile.Policy) (notes []profile.Notice) {
	own, _ := in.File() // Install has checked the scope
	if hint := trustHint(policy); hint != "" {
		notes = append(notes, profile.Notice{Text: hint})
	}
	if policy.Plantable(in.Program) {
		notes = append(notes, profile.Notice{
			Text: in.Program + " lies where sandboxed commands write, and only the sandboxes that it starts itself protect it",
			Hint: "move it out of the project, and install the hooks again",
		})
	}
	if in.Agent.failsOpen != "" {
		notes = append(notes, profile.Notice{Text: in.Agent.title + " fails open: " + in.Agent.failsOpen})
	}
	if in.Agent.notes != nil {
		notes = append(notes, in.Agent.notes(in, own, policy)...)
	}
	if p := policy.Permissions; !in.Agent.asks && !in.Agent.settlesCommands && !p.AutoAllowSandboxed && p.DefaultMode == "" {
		notes = append(notes, profile.Notice{
			Text: fmt.Sprintf("a hook cannot ask in %s, so a command that no rule allows will be refused", in.Agent),
			Hint: `put {"sandbox": {"autoAllowBashIfSandboxed": true}} in ` + filepath.Join(in.Places.Config, "settings.json"),
		})
	}
	return notes
}

// say returns notes that are always the same.
func say(what, fix string) func(Installation, string, *profile.Policy) []profile.Notice {
	return func(Installation, string, *profile.Policy) []profile.Notice {
		return []profile.Notice{{Text: what, Hint: fix}}
	}
}

// clash is the note about an agent's own sandbox.
func clash(what, fix string) profile.Notice {
	return profile.Notice{Text: what + ", and sbx cannot start inside another sandbox: commands will fail until it is off", Hint: fix}
}

func isOn(file string, keys ...string) bool {
	doc, err := jsonfile.Read(file)
	return err == nil && doc.Find(keys...) != nil && jsonfile.Literal(doc.Find(keys...)) != "false"
}

// trustHint explains the prompts that a project's own settings would have spared.
func trustHint(policy *profile.Policy) string {
	command := policy.Places.TrustCommand()
	if !slices.ContainsFunc(policy.Entries, func(e *profile.Entry) bool { return strings.Contains(e.Ignored, command) }) {
		return ""
	}
	return "what this project's settings allow counts once you run `" + command + "`"
}
