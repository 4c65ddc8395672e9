// Package hook speaks the pre-tool protocols of coding agents, and installs sbx in their settings.
//
// All that is particular to an agent is an [Agent] in a file of its own, agent_NAME.go. The other files name none,
// but for those about Claude Code's shell.
package hook

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/internal/shell"
	"sbx/profile"
)

// An Agent is the facts about a program that calls hooks. A function that is nil has nothing to add.
type Agent struct {
	// Name is what the command line calls it, and title what its makers do.
	Name, title string
	// program on $PATH, or one of signs in the home directory, shows that it is installed.
	program string
	signs   []string
	// since is the first version that is known to obey the hook, if older ones are about.
	since string
	// borrows names the agents whose hooks it runs as well, and isCaller tells its events from theirs.
	borrows  []string
	isCaller func(event permit.Input, env profile.Environ) bool

	// What it sends.

	// toolEvent and promptEvent are its names for the moments before a tool call and after a person's prompt.
	// With no promptEvent, the checkpoint is taken before the first call after a prompt.
	toolEvent, promptEvent string
	// storedPrompts returns the conversation's from its own records, oldest first, if nothing in a call shows that it is such a one.
	storedPrompts func(e *Event, env profile.Environ, places profile.Places) []storedPrompt
	// promptsAfterTools says that it also sends an empty prompt with each tool's result.
	promptsAfterTools bool
	// moreEvents are further names for toolEvent, where each kind of tool has its own.
	moreEvents []string
	// decode fills in what it does not send under Claude Code's names.
	decode func(event permit.Input, e *Event, env profile.Environ) error
	// mcpPrefix starts the name of an MCP tool, with SERVER for the server's, if that is not as in Claude Code.
	mcpPrefix string
	// tools lists those that it does not spell as Claude Code does. The first runs commands.
	tools []tool
	// project returns the directory that it was started for, or "" if it does not say.
	project func(e *Event, env profile.Environ) string
	// meanings returns all that it may take a path for. It tidies paths after the hook has seen them.
	meanings func(e *Event, path string) ([]string, error)
	// ownFiles returns where it keeps its plans and notes, which nothing runs.
	ownFiles func(e *Event, env profile.Environ, places profile.Places) []rules.Pattern
	// skills returns the texts that its Skill tool, or a prompt that starts with "/", may load along with the files that they mention.
	skills func(places profile.Places) []string
	// readsDefaultMode says that the mode it reports already follows the setting of that name.
	readsDefaultMode bool

	// What it does with an answer.

	// reply and promptReply word an outcome. They return nil if there is nothing to say. With no reply, a refusal
	// is a [Refusal] and nothing else can be said. With no promptReply, the model's note goes with an answer to a call.
	reply, promptReply func(event string, o outcome) Reply
	// failure words an error, if status 2 does not block a call.
	failure func(why string) Reply
	// timeout is how long it waits for a hook, if installing cannot set that.
	timeout time.Duration
	// failsOpen says when it runs a call that sbx has not judged.
	failsOpen string
	// shell returns the program that it gives commands to. If that is sbx, they need no rewrite.
	shell func(e *Event, env profile.Environ) string
	// takesPrefix says that it gives every line to the program in [PrefixVariable], so that sbx can be its [Shell].
	takesPrefix bool
	// shellInSettings returns what a plugin would report as that.
	shellInSettings func(config string, places profile.Places) string
	// blocksOnly says that it ignores a rewrite, so the model is given the line to send.
	blocksOnly bool
	// detaches says that a command may not descend from it, so the line has to name its process.
	detaches bool
	// typesLines says that it types a command into the user's own interactive shell, which may be fish.
	typesLines bool
	// asks says that it puts the hook's question to a person.
	asks bool
	// asksAsGiven says that it then drops the rewrite, so the model has to send the line before anyone is asked.
	asksAsGiven bool
	// questions is the way to ask about `sbx allow` if it does not.
	questions *questionTool
	// letsOut says that its shell tool has the parameter dangerouslyDisableSandbox. In another's it means nothing.
	letsOut bool
	// settlesCommands says that its own rules and prompt still apply to a command that the hook has rewritten.
	settlesCommands bool
	// takesPath says that its file tools use the path that the hook gives them.
	takesPath bool
	// checksEditsFirst says that it checks an edit against the file at the model's path before it asks the hook, and again at a new
	// path. So the model has to name a layer's file itself, and the rules for the path that commands know must cover that.
	checksEditsFirst bool
	// editsAlone says that it takes up no other call of a model's while one of its edits is under way.
	editsAlone bool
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
	// With no userFile, installing is left to the first agent that it borrows from.
	userFile, projectFile, localFile string
	// dedicated says that those files are there only for sbx, and go when it does.
	dedicated bool
	// script returns the text of such a file if it is a program, and not JSON.
	script func(in Installation) string
	// isHook tells which of the programs among its settingsPaths can change a call.
	isHook func(path, text string) bool
	// bareFile is the name of those among them that hold only hooks, with no "hooks" around them.
	bareFile string
	// companions returns what else has to be written, given the file with the hooks.
	companions func(in Installation, file string) []part
	// settingsPaths returns the files that it may take hooks from, in the order in which it merges them.
	// Without it they are userFile and projectFile.
	settingsPaths func(config string, policy *profile.Policy, env profile.Environ) []string
	// moreHooks returns those that it may have from outside such files. So may an agent that borrows from it.
	moreHooks func(places profile.Places, env profile.Environ) []settingsFile
	// prepare fits the handler to its format, and makes any other change that installing needs.
	prepare func(in Installation, doc *jsonfile.Document, h *handler) error
	// ungrouped says that its handlers stand right in an event's list, with no group around them.
	ungrouped bool
	// homes are where it writes. They are given only for an agent with a preset of its name.
	homes []ownhome.Home
	// checkInUse fails if a setting of its own keeps it from running the hook.
	checkInUse func(config string, places profile.Places) error
	// notes returns what is left for the user to do after installing in file.
	notes func(in Installation, file string, policy *profile.Policy) []profile.Notice
}

func (a *Agent) String() string { return a.Name }

// registered is in the order of the files' names. The facts are made only when they are asked for, as every start of sbx pays for this.
var registered = make([]registration, 0, 32)

type registration struct {
	name  string
	facts func() Agent
}

func register(name string, facts func() Agent) {
	registered = append(registered, registration{name, facts})
}

func (r registration) agent() *Agent {
	a := r.facts()
	a.Name = r.name
	return &a
}

func agents() (all []*Agent) {
	for _, r := range registered {
		all = append(all, r.agent())
	}
	return all
}

// Names lists the agents.
func Names() (names []string) {
	for _, r := range registered {
		names = append(names, r.name)
	}
	return names
}

// named returns nil for an unknown name.
func named(name string) *Agent {
	if i := slices.Index(Names(), name); i >= 0 {
		return registered[i].agent()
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

type storedPrompt struct{ id, text string }

// A tool is one of an agent's.
type tool struct {
	// name is the agent's for it, and as is Claude Code's, which rules use.
	name, as string
	// params are those that may hold its path or, for a command, its directory. An agent
	// ignores a parameter that it does not know, so each is read only where it counts.
	params []string
	// patches says that they hold a patch in Codex's format, and removes that it deletes its file.
	patches, removes bool
	// subjects returns its paths or URLs, where no parameter simply has them.
	subjects func(e *Event) ([]string, error)
	// attached returns the files that it reads besides, because some text in its input mentions them.
	attached func(e *Event, places profile.Places) []string
	// search is for a Grep.
	search searcher
	// split and join take apart and put together the input of a shell tool that has a list of commands.
	split func(in permit.Input) ([]string, error)
	join  func(commands []string) permit.Input
}

// runsOutside is what a tool is known as if it runs the model's code, or calls of other tools, in a way that sbx cannot confine.
const runsOutside = "PowerShell"

// tool returns the facts about a tool, of which an unknown one has only its name.
func (a *Agent) tool(name string) tool {
	if i := slices.IndexFunc(a.tools, func(t tool) bool { return t.name == name }); i >= 0 {
		return a.tools[i]
	}
	return tool{name: name, as: name}
}

// isUnknownShell reports whether a call is of a built-in tool that seems to run commands, and is not in the table.
// Agents add and rename such tools. An MCP server's is the user's own choice, so any name that may be one is spared.
func (a *Agent) isUnknownShell(e *Event) bool {
	mcp, _, _ := strings.Cut(cmp.Or(a.mcpPrefix, "mcp__"), "SERVER")
	if e.known.as != e.Tool || e.Tool == "Bash" || e.MCP.Server != "" || strings.HasPrefix(e.Tool, mcp) || e.Input.Text("command")+e.Input.Text("cmd") == "" {
		return false
	}
	return slices.ContainsFunc([]string{"bash", "shell", "terminal", "exec", "run"}, func(word string) bool { return strings.Contains(strings.ToLower(e.Tool), word) })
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

// inHome returns the configDir that is at rel in the home directory, unless a variable moves it.
func inHome(rel, variable string) func(profile.Places, profile.Environ) string {
	return func(places profile.Places, env profile.Environ) string {
		if moved := env.Get(variable); variable != "" && moved != "" {
			return fspath.Absolute(places.Dir, fspath.ExpandHome(moved, places.Home))
		} else if rest, ok := strings.CutPrefix(rel, ".config/"); ok {
			return filepath.Join(filepath.Dir(places.Config), rest)
		}
		return filepath.Join(places.Home, rel)
	}
}

// IsPresent reports whether the agent seems to be installed.
func (a *Agent) IsPresent(places profile.Places, env profile.Environ) bool {
	if _, err := environ.LookPath(a.program, env); a.program != "" && err == nil {
		return true
	}
	return slices.ContainsFunc(a.signs, func(rel string) bool { return fspath.Exists(inHome(rel, "")(places, env)) })
}

// Installer returns the agent whose installation serves this one.
func (a *Agent) Installer() *Agent {
	if a.userFile == "" {
		return named(a.borrows[0])
	}
	return a
}

// runs reports whether the agent runs the hooks that are installed for the one of that name.
func (a *Agent) runs(name string) bool { return name == a.Name || slices.Contains(a.borrows, name) }

// patience is how long a hook may take at most. An agent lets a call through if its hook is late, so the hook must give up first.
func (a *Agent) patience() time.Duration { return cmp.Or(a.timeout, agentTimeout) - Patience }
