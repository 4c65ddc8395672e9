// Package hook speaks the pre-tool protocols of coding agents, and installs sbx in their settings.
//
// All that is particular to an agent is an [Agent] in a file of its own, agent_NAME.go. The other files name none,
// but for those about Claude Code's shell.
package hook

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/rules"
	"sbx/internal/shell"
	"sbx/profile"
)

// An Agent is the facts about a program that calls hooks. A function that is nil has nothing to add.
type Agent struct {
	// Name is what the command line calls it, and title what its makers do.
	Name, title string

	// What it sends.

	// toolEvent and promptEvent are its names for the moments before a tool call and after a person's prompt.
	toolEvent, promptEvent string
	// tools lists those that it does not spell as Claude Code does. The first runs commands.
	tools []tool
	// project returns the directory that it was started for, or "" if it does not say.
	project func(e *Event, env profile.Environ) string
	// meanings returns all that it may take a path for. It tidies paths after the hook has seen them.
	meanings func(e *Event, path string) ([]string, error)
	// ownFiles returns where it keeps its plans and notes, which nothing runs.
	ownFiles func(e *Event, env profile.Environ, places profile.Places) []rules.Pattern
	// readsDefaultMode says that the mode it reports already follows the setting of that name.
	readsDefaultMode bool

	// What it does with an answer.

	// reply and promptReply word an outcome. They return nil if there is nothing to say.
	reply, promptReply func(event string, o outcome) Reply
	// asks says that it puts the hook's question to a person.
	asks bool
	// settlesCommands says that its own rules and prompt still apply to a command that the hook has rewritten.
	settlesCommands bool
	// takesPath says that its file tools use the path that the hook gives them.
	takesPath bool
	// keepsShellDir says that a command starts where the last one ended.
	keepsShellDir bool
	// lastHookWins says that it keeps the rewrite of the last hook in its settings. Otherwise it may keep any.
	lastHookWins bool
	// shellLine makes the line for its shell from the call of sbx, in place of [naming].
	shellLine func(run string, line *shell.Line, policy *profile.Policy, env profile.Environ) string

	// Where its settings are.

	// configDir returns the directory of the user's.
	configDir func(places profile.Places, env profile.Environ) string
	// userFile is the file in there that gets sbx's hooks. projectFile and localFile are relative to the project.
	userFile, projectFile, localFile string
	// settingsPaths returns the files that it may take hooks from, in the order in which it merges them.
	settingsPaths func(config string, policy *profile.Policy, env profile.Environ) []string
	// prepare fits the handler to its format, and makes any other change that installing needs.
	prepare func(in Installation, doc *jsonfile.Document, h *handler) error
	// ungrouped says that its handlers stand right in an event's list, with no group around them.
	ungrouped bool
	// notes returns what is left for the user to do after installing in file.
	notes func(in Installation, file string, policy *profile.Policy) []profile.Notice
}

func (a *Agent) String() string { return a.Name }

// agents is in the order of the files' names.
var agents []*Agent

func register(a *Agent) *Agent {
	agents = append(agents, a)
	return a
}

// Names lists the agents.
func Names() (names []string) {
	for _, a := range agents {
		names = append(names, a.Name)
	}
	return names
}

// named returns nil for an unknown name.
func named(name string) *Agent {
	if i := slices.Index(Names(), name); i >= 0 {
		return agents[i]
	}
	return nil
}

// ParseAgent reads an agent's name.
func ParseAgent(name string) (*Agent, error) {
	if a := named(name); a != nil {
		return a, nil
	}
	return nil, &profile.Error{
		Err:  fmt.Errorf("unknown agent %q: sbx has hooks for %s", name, strings.Join(Names(), ", ")),
		Hint: jsonfile.DidYouMean(name, append(Names(), "install", "uninstall")),
	}
}

// A tool is one of an agent's.
type tool struct {
	// name is the agent's for it, and as is Claude Code's, which rules use.
	name, as string
	// params are those that may hold its path or, for a command, its directory. An agent
	// ignores a parameter that it does not know, so each is read only where it counts.
	params []string
	// subjects returns its paths or URLs, where no parameter simply has them.
	subjects func(e *Event) ([]string, error)
}

// tool returns the facts about a tool, of which an unknown one has only its name.
func (a *Agent) tool(name string) tool {
	if i := slices.IndexFunc(a.tools, func(t tool) bool { return t.name == name }); i >= 0 {
		return a.tools[i]
	}
	return tool{name: name, as: name}
}

func (a *Agent) own(e *Event, env profile.Environ, places profile.Places) []rules.Pattern {
	if a.ownFiles == nil {
		return nil
	}
	return a.ownFiles(e, env, places)
}

// under returns the pattern of some files in dir, if that is known.
func under(dir string, glob ...string) []rules.Pattern {
	if !filepath.IsAbs(dir) {
		return nil
	}
	return []rules.Pattern{{Base: fspath.RealPath(dir), Glob: glob}}
}
