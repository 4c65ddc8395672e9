package settings

import "sbx/internal/jsonfile"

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
