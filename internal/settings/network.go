package settings

import "sbx/internal/jsonfile"

// Network is the value of "network".
type Network struct {
	AllowedDomains          []String          `json:"allowedDomains" doc:"Hosts that can be reached: a name, *.suffix, an IP address or a range, with an optional :port."`
	DeniedDomains           []String          `json:"deniedDomains" doc:"Hosts that are always refused."`
	DeniedDomainReasons     map[string]string `json:"deniedDomainReasons" doc:"Explanations for this file's deniedDomains entries."`
	DeniedResolvedAddresses []String          `json:"deniedResolvedAddresses" doc:"Addresses and ranges that an allowed name may not resolve to."`
	StrictAllowlist         Bool              `json:"strictAllowlist" doc:"Refuse unlisted hosts without asking. Not read from a repository."`
	AllowManagedDomainsOnly Bool              `json:"allowManagedDomainsOnly" doc:"Managed settings only: ignore every other file's hosts, and never ask."`

	Allow []jsonfile.At[RequestAllow] `json:"allow" doc:"Hosts, or requests to them, that are allowed. Not read from a repository."`
	Ask   []jsonfile.At[RequestGuard] `json:"ask" doc:"Hosts, or requests to them, that need a person's yes."`
	Deny  []jsonfile.At[RequestGuard] `json:"deny" doc:"Hosts, or requests to them, that are refused."`

	AllowUnixSockets    []String `json:"allowUnixSockets" doc:"The host's Unix sockets that commands may connect to."`
	AllowAllUnixSockets Bool     `json:"allowAllUnixSockets" doc:"Open every Unix socket of the host."`
	AllowLocalPorts     []Port   `json:"allowLocalPorts" max:"65535" doc:"Ports of the host's loopback that can be reached. Not read from a repository."`
	Publish             []Port   `json:"publish" max:"65535" doc:"Ports of the sandbox's loopback to offer on the host's, whenever something listens there."`
	AllowLocalBinding   Bool     `json:"allowLocalBinding" doc:"macOS: listen on, and connect to, any localhost port."`
	AllowMachLookup     []String `json:"allowMachLookup" doc:"macOS: services that may be looked up. A trailing * matches a prefix."`

	HTTPProxyPort  Port                      `json:"httpProxyPort" max:"65535" doc:"Your own HTTP proxy on localhost."`
	SOCKSProxyPort Port                      `json:"socksProxyPort" max:"65535" doc:"Your own SOCKS proxy on localhost."`
	ParentProxy    jsonfile.At[ParentProxy]  `json:"parentProxy" doc:"The proxy that allowed connections go through. Not read from a repository."`
	MITMProxy      jsonfile.At[MITMProxy]    `json:"mitmProxy" doc:"A proxy on a Unix socket for some hosts. Not read from a repository."`
	TLSTerminate   jsonfile.At[TLSTerminate] `json:"tlsTerminate" doc:"Inspect TLS connections. {} makes a throwaway CA. Not read from a repository."`

	Covers          Unused `json:"covers" doc:"No effect: sbx covers the command that it runs, and all that this starts."`
	TrustGitOverSSH Unused `json:"trustGitOverSsh" doc:"No effect: sbx does not look inside SSH, so allow the host and port."`
	FilterRequest   Unused `json:"filterRequest" doc:"No effect: it is a function of srt's library, which no file can hold."`
}

// Requests picks out requests to some hosts.
type Requests struct {
	Domain jsonfile.OneOrMore `json:"domain" is:"main" doc:"A host, or several."`
	Path   jsonfile.OneOrMore `json:"path" doc:"Only these URL paths."`
	When   string             `json:"when" doc:"A condition in CEL. sbx cannot evaluate it, so it never opens anything."`
}

// A RequestAllow is an entry of "network.allow".
type RequestAllow struct {
	Requests
	Access string `json:"access" enum:"read" doc:"Only GET and HEAD with no body."`
}

// A RequestGuard is an entry of "network.ask" or "network.deny".
type RequestGuard struct {
	Requests
	Access    string             `json:"access" enum:"write" doc:"All but GET and HEAD with no body."`
	Unless    []Exception        `json:"unless" doc:"Requests that the entry leaves alone."`
	Reason    string             `json:"reason" doc:"Shown with the refusal or the prompt."`
	YesLasts  string             `json:"yesLasts" enum:"request,session" doc:"How long a yes holds."`
	YesCovers jsonfile.OneOrMore `json:"yesCovers" doc:"No effect: a lasting yes covers its own entry on one host."`
}

// An Exception is an entry of "unless".
type Exception struct {
	Path      jsonfile.OneOrMore `json:"path" is:"short" doc:"These URL paths."`
	Domain    jsonfile.OneOrMore `json:"domain" doc:"These hosts."`
	When      string             `json:"when" doc:"A condition in CEL."`
	Mutations []string           `json:"mutations" doc:"These GraphQL mutations."`
}

// ParentProxy is the value of "parentProxy".
type ParentProxy struct {
	HTTP    string `json:"http" doc:"The proxy's URL for plain HTTP."`
	HTTPS   string `json:"https" doc:"The proxy's URL for everything else."`
	NoProxy string `json:"noProxy" doc:"Hosts to reach directly, as in NO_PROXY."`
}

// MITMProxy is the value of "mitmProxy".
type MITMProxy struct {
	SocketPath string   `json:"socketPath" is:"required" doc:"The proxy's Unix socket."`
	Domains    []string `json:"domains" is:"required" doc:"The hosts that go through it."`
}

// TLSTerminate is the value of "tlsTerminate".
type TLSTerminate struct {
	CACertPath       string   `json:"caCertPath" doc:"Your own CA's certificate. Needs caKeyPath."`
	CAKeyPath        string   `json:"caKeyPath" doc:"Your own CA's key. Needs caCertPath."`
	ExcludeDomains   []string `json:"excludeDomains" doc:"Hosts that stay tunnels."`
	ExtraCACertPaths []string `json:"extraCaCertPaths" doc:"Further certificates to trust."`
	OnlyWhereNeeded  bool     `json:"onlyWhereNeeded" doc:"Inspect only hosts that have request rules or credentials."`
}
