package rules

import (
	"slices"
	"strings"
	"sync"
)

// A Reach says in which directories a name is protected.
type Reach uint8

// The reaches, which can be combined.
const (
	// InHome is the home directory, and where the XDG variables have moved a part of it.
	InHome Reach = 1 << iota
	// InProject is the top of each working directory, and wherever the search at the start finds the name.
	InProject
	// AboveProject is every parent of a working directory.
	AboveProject
	// AtAnyDepth is every directory in a working directory, but for dependency folders.
	AtAnyDepth
	// InClaudeConfig is Claude Code's own directory, when that holds the workspace and so is not protected as a whole.
	InClaudeConfig
	// ByApproval is anywhere at all, for an agent's own file tools: no rule approves an edit there, only a person.
	ByApproval
	// InSandbox is every reach at which a sandboxed command is refused.
	InSandbox = ByApproval - 1
)

// A ProtectedName is one whose content runs later, outside the sandbox, or changes what the sandbox allows.
type ProtectedName struct {
	// Path is relative. With AtAnyDepth it has one or two components.
	Path  string
	Reach Reach
}

const (
	// An editor or direnv obeys these in whichever folder is opened.
	editorReach = InHome | InProject | AtAnyDepth | ByApproval
	// An agent looks upwards too.
	agentReach  = editorReach | AboveProject
	claudeReach = agentReach&^InHome | InClaudeConfig
)

// ProtectedNames is the one table of them. Git's files are in [GitParts].
var ProtectedNames = slices.Concat(
	withReach(agentReach,
		".sbx.json", ".mcp.json", ".codex", ".gemini", ".cursor", ".opencode", "opencode.json", "opencode.jsonc",
		".github/hooks", ".github/copilot", ".agents/plugins", ".qwen", ".pi/extensions", ".pi/settings.json", ".amp/plugins",
		".amp/settings.json", ".clinerules/hooks", ".windsurf", ".kiro/agents", ".kiro/hooks", ".kiro/settings", ".devin", "crush.json", ".crush.json",
		".crush/crush.json", ".cline/hooks", ".cline/plugins", ".config/goose", "crushrc", ".crushrc", ".pi/mcp.json",
		".github/agents", ".github/extensions", ".github/mcp.json", ".github/lsp.json"),
	withReach(claudeReach,
		".claude/settings.json", ".claude/settings.local.json", ".claude/skills", ".claude/agents", ".claude/commands",
		".claude/hooks", ".claude/workflows", ".claude/scheduled_tasks.json"),
	// Its shell sources the first two outside the sandbox, and the history tells sbx which commands the person typed.
	withReach(InClaudeConfig, ".claude/shell-snapshots", ".claude/session-env", ".claude/history.jsonl", ".claude/plugins"),
	withReach(editorReach, ".envrc", ".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json"),
	// These run only if a project's folder is made the home, so tests and images may ship them further down.
	withReach(InHome|InProject|ByApproval, ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".zshenv", ".gitconfig", ".ripgreprc"),
	withReach(InHome|ByApproval, ".bash_login", ".bash_logout", ".bash_aliases", ".zlogin", ".zlogout", ".config/git", ".claude.json"),
	// Builds write these as a matter of course, so the sandbox leaves them open.
	withReach(ByApproval,
		".git", ".claude", ".husky", ".cargo", ".yarn", ".mvn", ".gitmodules", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnp.cjs", ".pnp.loader.mjs",
		".pnpmfile.cjs", "bunfig.toml", ".bunfig.toml", ".bazelrc", ".bazelversion", ".bazeliskrc", ".pre-commit-config.yaml", "lefthook.yml",
		"lefthook.yaml", ".lefthook.yml", ".lefthook.yaml", "gradle-wrapper.properties", "maven-wrapper.properties", "pyrightconfig.json"),
	withReach(InHome,
		".config/fish", ".config/sbx", ".ssh", ".config/opencode", ".config/crush", ".config/amp", ".config/devin", ".copilot/hooks",
		".copilot/settings.json", ".pi/agent/extensions", ".pi/agent/settings.json", "Documents/Cline/Hooks", "Documents/Cline/Plugins", ".codeium/windsurf"),
)

func withReach(reach Reach, paths ...string) []ProtectedName {
	names := make([]ProtectedName, len(paths))
	for i, path := range paths {
		names[i] = ProtectedName{path, reach}
	}
	return names
}

// Names returns the table's entries that have the reach.
func Names(reach Reach) (paths []string) {
	for _, n := range ProtectedNames {
		if n.Reach&reach != 0 {
			paths = append(paths, n.Path)
		}
	}
	return paths
}

// FirstNames returns the first components of those, each once.
func FirstNames(reach Reach) (firsts []string) {
	for _, path := range Names(reach) {
		if first, _, _ := strings.Cut(path, "/"); !slices.Contains(firsts, first) {
			firsts = append(firsts, first)
		}
	}
	return firsts
}

// Instructions are the files and directories that agents load as text from any directory of a project.
// They are not protected, and ".cursor" and the like are left out because they are.
var Instructions = []string{
	"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "AGENT.md", "GEMINI.md", "QWEN.md", "CRUSH.md", "CRUSH.local.md",
	".cursorrules", ".windsurfrules", ".goosehints", ".clinerules", ".claude/CLAUDE.md", ".claude/rules", ".claude/output-styles",
	".github/copilot-instructions.md", ".github/instructions", ".github/skills", ".agents/skills", ".kiro/steering", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md",
}

// IsInstruction reports whether a clean, absolute path is one of those, or lies in one.
func IsInstruction(path string) bool {
	return slices.ContainsFunc(Instructions, func(name string) bool {
		for before, after, found := strings.Cut(path, name); found; before, after, found = strings.Cut(after, name) {
			if strings.HasSuffix(before, "/") && (after == "" || after[0] == '/') {
				return true
			}
		}
		return false
	})
}

// GitParts are the names in a git directory that make it run programs. Git edits "config" by
// way of "config.lock". Most repositories have none of the OptionalGitParts, and no clone makes one.
var (
	OptionalGitParts = []string{"commondir", "config.worktree"}
	GitParts         = append([]string{"hooks", "config", "config.lock"}, OptionalGitParts...)
)

// DependencyFolders hold other people's packages, which ship protected names
// and which nobody opens as a project. A name that ends in "*" is a prefix.
var DependencyFolders = []string{
	"node_modules*", "bower_components", "jspm_packages", ".yarn", ".pnpm-store", "vendor", "target", "_deps", ".terraform",
	"site-packages", "dist-packages", ".venv", "venv", ".tox", ".nox", ".pixi", "__pycache__", "Pods", ".build", ".stack-work", ".lake",
}

func IsDependencyFolder(name string) bool {
	for _, folder := range DependencyFolders {
		if prefix, ok := strings.CutSuffix(folder, "*"); name == folder || ok && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// byFirst indexes the table by first component, as every name in every path is looked up in it.
var byFirst = sync.OnceValue(func() map[string][]ProtectedName {
	index := map[string][]ProtectedName{}
	for _, n := range ProtectedNames {
		first, _, _ := strings.Cut(n.Path, "/")
		index[first] = append(index[first], n)
	}
	return index
})

// NamesFrom returns the table's entries with the given reach whose first component is first.
func NamesFrom(first string, reach Reach) (paths []string) {
	for _, n := range byFirst()[first] {
		if n.Reach&reach != 0 {
			paths = append(paths, n.Path)
		}
	}
	return paths
}

// ProtectedPath is the Key of the rules that sbx adds against what would run later, outside the sandbox.
const ProtectedPath = "protected path"
