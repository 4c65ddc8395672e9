package settings

import "sbx/internal/jsonfile"

// An SRT is the whole of a settings file of srt 0.0.84: a [Sandbox], and the keys that only srt has.
type SRT struct {
	Sandbox
	Default    String        `json:"default" enum:"deny,allow"`
	Network    SRTNetwork    `json:"network"`
	Filesystem SRTFilesystem `json:"filesystem"`
}

// SRTFilesystem is the value of "filesystem" in an srt file.
type SRTFilesystem struct {
	Filesystem
	Default    String                 `json:"default" enum:"deny,allow"`
	AllowWrite []jsonfile.At[SRTPath] `json:"allowWrite"`
	DenyWrite  []jsonfile.At[SRTPath] `json:"denyWrite"`
	AllowRead  []jsonfile.At[SRTPath] `json:"allowRead"`
	DenyRead   []jsonfile.At[SRTPath] `json:"denyRead"`
}

// An SRTPath is a glob, or with Literal only a name.
type SRTPath struct {
	Path    string `json:"path" is:"main"`
	Literal bool   `json:"literal"`
}

// SRTNetwork is the value of "network" in an srt file.
type SRTNetwork struct {
	Network
	Default String `json:"default" enum:"deny"`

	AllowRead  []jsonfile.At[SRTGrant]       `json:"allowRead"`
	AllowWrite []jsonfile.At[SRTGrant]       `json:"allowWrite"`
	AskRead    []jsonfile.At[SRTRestriction] `json:"askRead"`
	AskWrite   []jsonfile.At[SRTRestriction] `json:"askWrite"`
	DenyRead   []jsonfile.At[SRTRestriction] `json:"denyRead"`
	DenyWrite  []jsonfile.At[SRTRestriction] `json:"denyWrite"`

	RefuseOpaqueTunnels  Bool     `json:"refuseOpaqueTunnels"`
	RequireHostMatch     Bool     `json:"requireHostMatch"`
	StripResponseHeaders []String `json:"stripResponseHeaders"`

	TLSTerminate jsonfile.At[SRTTermination] `json:"tlsTerminate"`

	// These are for the callbacks of srt's library, which no file can hold.
	RuleCallbacks           Unused `json:"ruleCallbacks"`
	AllowPlaintextHeaderSet Unused `json:"allowPlaintextHeaderSet"`
	AmbiguousRequestTarget  Unused `json:"ambiguousRequestTarget"`
}

// An SRTGrant names requests, each as a host and an optional path: "example.com/api/**".
type SRTGrant struct {
	Path jsonfile.OneOrMore `json:"path" is:"main"`
	When Unused             `json:"when"`
}

// An SRTRestriction is an entry of the lists that ask about requests or deny them.
type SRTRestriction struct {
	SRTGrant
	Unless   []SRTException `json:"unless"`
	Reason   string         `json:"reason"`
	YesLasts string         `json:"yesLasts" enum:"request,session"`
}

// An SRTException is an entry of "unless".
type SRTException struct {
	Path jsonfile.OneOrMore `json:"path" is:"short"`
	When Unused             `json:"when"`
}

// SRTTermination is the value of "tlsTerminate" in an srt file.
type SRTTermination struct {
	TLSTerminate
	MaxTunnels         int `json:"maxTunnels" max:"65536"`
	HandshakeTimeoutMS int `json:"handshakeTimeoutMs" max:"600000"`
}
