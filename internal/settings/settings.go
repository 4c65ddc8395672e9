// Package settings holds the shape of a settings file. The decoder and the JSON
// Schema are both driven by these types; what the keys do is in package profile.
package settings

import (
	"sbx/internal/jsonfile"
)

//go:generate go run ./schemagen ../../docs/settings.schema.json

// Values with the line that they were read from.
type (
	Bool   = jsonfile.At[bool]
	String = jsonfile.At[string]
	Port   = jsonfile.At[uint16]
	// Unused is a key of Claude Code or srt that has no meaning for sbx.
	Unused = jsonfile.At[jsonfile.Unread]
)

// A File is a settings file of Claude Code or sbx.
type File struct {
	Sandbox     Section     `json:"sandbox" doc:"What sandboxed commands may do."`
	Permissions Permissions `json:"permissions" doc:"Claude Code's permission rules. Read, Edit and WebFetch rules also bind the sandbox."`

	AllowManagedPermissionRulesOnly Bool   `json:"allowManagedPermissionRulesOnly" doc:"Managed settings only: drop every other file's permission rules."`
	DisableAutoMode                 String `json:"disableAutoMode" enum:"disable" doc:"Forbid the auto permission mode."`
}

// A Section is the value of "sandbox".
type Section struct {
	Sandbox
	Workspaces map[string]jsonfile.At[Sandbox] `json:"workspaces" doc:"Further sandbox settings for single workspaces, by absolute or ~ path. Not read from a repository."`
}

// A Sandbox holds the sandbox's keys. It is also the whole of an srt file.
type Sandbox struct {
	Presets     []String    `json:"presets" doc:"Named sets of settings that ship with sbx."`
	Filesystem  Filesystem  `json:"filesystem" doc:"Which paths can be read and written."`
	Network     Network     `json:"network" doc:"Which hosts can be reached."`
	Credentials Credentials `json:"credentials" doc:"Secrets to hide or mask."`
	Git         Git         `json:"git" doc:"Settings passed to git."`
	Checkpoints Checkpoints `json:"checkpoints" doc:"When the workspace is recorded for sbx rewind, and for how long."`

	Temporary []jsonfile.At[Temporary] `json:"temporary" doc:"Entries that count only until a given time, as sbx allow --for writes them. Not read from a repository."`

	FailIfUnavailable                Bool                `json:"failIfUnavailable" doc:"If false, run the command unconfined, with a warning, when no sandbox can start."`
	AutoAllowBashIfSandboxed         Bool                `json:"autoAllowBashIfSandboxed" doc:"Approve sandboxed commands without a prompt."`
	AllowUnsandboxedCommands         Bool                `json:"allowUnsandboxedCommands" doc:"If false, refuse every request to run outside the sandbox."`
	ExcludedCommands                 []String            `json:"excludedCommands" doc:"Command patterns that run outside the sandbox."`
	AllowManagedExcludedCommandsOnly Bool                `json:"allowManagedExcludedCommandsOnly" doc:"Managed settings only: ignore every other file's excludedCommands."`
	IgnoreViolations                 map[string][]String `json:"ignoreViolations" doc:"Refusals not to report, by part of the command or *. The access stays blocked."`
	EnableWeakerNestedSandbox        Bool                `json:"enableWeakerNestedSandbox" doc:"Linux: reuse the host's /proc, for containers that mask parts of it."`
	EnableWeakerNetworkIsolation     Bool                `json:"enableWeakerNetworkIsolation" doc:"macOS: allow the system's certificate service."`
	AllowNestedUserNamespaces        Bool                `json:"allowNestedUserNamespaces" doc:"Linux: let commands create user namespaces."`
	AllowNewRepositories             Bool                `json:"allowNewRepositories" doc:"Changes nothing: git init and git clone always work."`
	AllowAppleEvents                 Bool                `json:"allowAppleEvents" doc:"macOS: allow open and osascript."`
	Backend                          String              `json:"backend" enum:"auto,bubblewrap,landlock" doc:"Linux: the back end to use. auto is bubblewrap wherever that starts. Not read from a repository."`
	BwrapPath                        String              `json:"bwrapPath" doc:"Managed settings and srt files only: the absolute path of bubblewrap."`
	MandatoryDenySearchDepth         jsonfile.At[int]    `json:"mandatoryDenySearchDepth" max:"10" doc:"How many levels below the workspace are searched for nested repositories."`

	Enabled          Bool   `json:"enabled" doc:"No effect: calling sbx is what turns the sandbox on."`
	EnabledPlatforms Unused `json:"enabledPlatforms" doc:"No effect: calling sbx is what turns the sandbox on."`
	Limits           Unused `json:"limits" doc:"No effect: sbx always limits both files and network."`
	Ripgrep          Unused `json:"ripgrep" doc:"No effect: sbx walks directories itself."`
	SocatPath        Unused `json:"socatPath" doc:"No effect: sbx relays connections itself."`
	Seccomp          Unused `json:"seccomp" doc:"No effect: the seccomp filter is built into sbx."`
	JavaAgentJarPath Unused `json:"javaAgentJarPath" doc:"No effect: sbx loads no agent into the JVM."`
	AllowPty         Unused `json:"allowPty" doc:"No effect: terminals always work."`
	Windows          Unused `json:"windows" doc:"No effect: sbx does not run on native Windows."`
}

// A Temporary is an entry of "temporary".
type Temporary struct {
	Version int    `json:"version" is:"required" max:"1000" doc:"The version of this entry's format: 1."`
	Setting string `json:"setting" is:"required" doc:"The list that the value joins, such as network.allowedDomains."`
	Value   string `json:"value" is:"required" doc:"The entry."`
	Until   string `json:"until" is:"required" doc:"When it ends, such as 2030-01-31T18:00:00Z."`
}

// Git is the value of "git".
type Git struct {
	SafeDirectories []String `json:"safeDirectories" doc:"Passed to git as safe.directory. Grants no writes."`
}

// Filesystem is the value of "filesystem".
type Filesystem struct {
	AllowWrite []String `json:"allowWrite" doc:"Further writable paths."`
	DenyWrite  []String `json:"denyWrite" doc:"Paths that cannot be written. Beats allowWrite."`
	DenyRead   []String `json:"denyRead" doc:"Paths that cannot be read or written."`
	AllowRead  []String `json:"allowRead" doc:"Paths to open again inside denyRead. The narrower rule wins."`
	Unprotect  []String `json:"unprotect" doc:"Protected paths, such as .git/config, that may be written after all. Not read from a repository."`

	Allow []jsonfile.At[PathAllow] `json:"allow" doc:"The same as allowWrite."`
	Ask   []jsonfile.At[PathAsk]   `json:"ask" doc:"Paths that are closed until a person says yes."`
	Deny  []jsonfile.At[PathDeny]  `json:"deny" doc:"Paths that cannot be read or written; with access, only written."`

	ApprovedReads  []String `json:"approvedReads" doc:"Paths that may be read although an ask entry names them. Not read from a repository."`
	ApprovedWrites []String `json:"approvedWrites" doc:"Paths that may be read and written although an ask entry names them. Not read from a repository."`

	AllowManagedReadPathsOnly Bool `json:"allowManagedReadPathsOnly" doc:"Managed settings only: ignore every other file's allowRead."`
	Placeholders              Bool `json:"placeholders" doc:"Linux: hold absent protected names with empty directories, in place of the gate. Not read from a repository."`
	AllowGitConfig            Bool `json:"allowGitConfig" doc:"Let commands write the repository's .git/config. Not read from a repository."`
	Disabled                  Bool `json:"disabled" doc:"Drop every file rule. Not read from a repository."`
}

// A PathAllow is an entry of "filesystem.allow".
type PathAllow struct {
	Path jsonfile.OneOrMore `json:"path" is:"main" doc:"A path, or several."`
}

// A PathDeny is an entry of "filesystem.deny".
type PathDeny struct {
	PathAllow
	Access string `json:"access" enum:"write" doc:"Close only writing."`
}

// A PathAsk is an entry of "filesystem.ask".
type PathAsk struct {
	PathDeny
	Reason   string `json:"reason" doc:"Shown with the refusal."`
	YesLasts string `json:"yesLasts" enum:"session" doc:"No effect: the person chooses how long a yes holds."`
}

// Checkpoints is the value of "checkpoints".
type Checkpoints struct {
	BeforeRun  Bool             `json:"beforeRun" doc:"Record the workspace before every command. A repository cannot turn it off."`
	LeaveOut   []String         `json:"leaveOut" doc:"Further rebuildable folders that are neither recorded nor restored: a name at any depth, or a path from the workspace."`
	Keep       []String         `json:"keep" doc:"Folders to record although leaveOut or the built-in list names them."`
	MaxAgeDays jsonfile.At[int] `json:"maxAgeDays" max:"36500" doc:"How many days a checkpoint is kept. Not read from a repository."`
	MaxSizeMB  jsonfile.At[int] `json:"maxSizeMB" max:"100000000" doc:"How many MiB one workspace's checkpoints may take. Not read from a repository."`
}

// Permissions is the value of "permissions".
type Permissions struct {
	Allow                 []String `json:"allow" doc:"Rules that approve. Edit and WebFetch rules open the sandbox too."`
	Ask                   []String `json:"ask" doc:"Rules that need a person's yes."`
	Deny                  []String `json:"deny" doc:"Rules that refuse. Read, Edit and WebFetch rules close the sandbox too."`
	AdditionalDirectories []String `json:"additionalDirectories" doc:"Further working directories, which are writable."`

	DefaultMode                          String `json:"defaultMode" enum:"default,manual,acceptEdits,plan,auto,dontAsk,bypassPermissions" doc:"The permission mode to start in."`
	DisableBypassPermissionsMode         String `json:"disableBypassPermissionsMode" enum:"disable" doc:"Forbid the bypassPermissions mode."`
	DisableAutoMode                      String `json:"disableAutoMode" enum:"disable" doc:"Forbid the auto mode."`
	BlockReadsOutsideWorkingDirectories  Bool   `json:"blockReadsOutsideWorkingDirectories" doc:"Hide home directories and mounted volumes, apart from the working directories."`
	BlockWritesOutsideWorkingDirectories Bool   `json:"blockWritesOutsideWorkingDirectories" doc:"An agent's file tools may write only in the working directories. Commands are unaffected."`
	DenyInsteadOfPrompting               Bool   `json:"denyInsteadOfPrompting" doc:"Refuse whatever would need a prompt. Not read from a repository."`
	WebFetchAllowRulesSkipAsk            Bool   `json:"webFetchAllowRulesSkipAsk" doc:"Managed settings only: managed domain allows beat a managed bare WebFetch ask."`

	Reviewer jsonfile.At[Reviewer] `json:"reviewer" doc:"A program that judges calls in auto mode, in place of the built-in table. Not read from a repository."`

	BlockReadsExemptPaths     Unused `json:"blockReadsExemptPaths" doc:"No effect: it is for programs that embed Claude Code."`
	WorkingDirectoriesAsGiven Unused `json:"workingDirectoriesAsGiven" doc:"No effect: it is for programs that embed Claude Code."`
	WorkingDirectoriesExclude Unused `json:"workingDirectoriesExclude" doc:"No effect: it is for programs that embed Claude Code."`
}

// A Reviewer is the value of "reviewer".
type Reviewer struct {
	Command        []String         `json:"command" doc:"The program and its arguments. It reads one JSON request and prints one JSON answer."`
	TimeoutSeconds jsonfile.At[int] `json:"timeoutSeconds" max:"300" doc:"How long it may take before the call needs a person's yes. The default is 30."`
}
