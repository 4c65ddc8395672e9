package settings

import "sbx/internal/jsonfile"

// Credentials is the value of "credentials".
type Credentials struct {
	Preset               String                    `json:"preset" enum:"standard,none" doc:"Whether credential stores are hidden, and secret variables masked or unset, by default. Not read from a repository."`
	Files                []jsonfile.At[SecretFile] `json:"files" doc:"Files to hide or mask."`
	EnvVars              []jsonfile.At[SecretVar]  `json:"envVars" doc:"Variables to unset or mask."`
	PassEnv              []String                  `json:"passEnv" doc:"Variables to let through although sbx would withhold them by default. An entry of envVars wins. Not read from a repository."`
	OnlyEnv              []String                  `json:"onlyEnv" doc:"Pass only these variables, and a few such as PATH and HOME. A name may end in *."`
	AllowPlaintextInject Bool                      `json:"allowPlaintextInject" doc:"Put real values into plain HTTP requests too. Not read from a repository."`
	AWSPairs             []jsonfile.At[AWSPair]    `json:"awsPairs" doc:"Masked variables that sign AWS requests together. Not read from a repository."`
	SigV4                SigV4                     `json:"sigv4" doc:"What to do with AWS requests that cannot be signed again. Not read from a repository."`

	SSHSigning Bool     `json:"sshSigning" doc:"Set to false to stop git from signing with your SSH key. Not read from a repository."`
	GPGSigning Bool     `json:"gpgSigning" doc:"Let git sign with your GPG key, as the gpg preset does. Not read from a repository."`
	SSHHosts   []String `json:"sshHosts" doc:"Where ssh may connect and log in with your keys: [USER@]HOST[:PORT]. Not read from a repository."`
}

// Mask holds the fields that files and variables share.
type Mask struct {
	Mode             string   `json:"mode" is:"required" enum:"deny,mask" doc:"deny hides the secret. mask shows a placeholder, and is not read from a repository."`
	Extract          string   `json:"extract" doc:"A regular expression whose first group is the secret."`
	OnExtractNoMatch string   `json:"onExtractNoMatch" enum:"warn,deny,error" doc:"What to do if extract finds nothing."`
	Decode           string   `json:"decode" enum:"jwt" doc:"Keep the secret's format in the placeholder."`
	MaskClaims       []string `json:"maskClaims" doc:"Mask only these claims. Needs decode."`
	InjectHosts      []string `json:"injectHosts" doc:"Where the real value may go."`
}

// A SecretFile is an entry of "credentials.files".
type SecretFile struct {
	Path string `json:"path" is:"required" doc:"The file."`
	Mask
	MaskDuplicates Bool `json:"maskDuplicates" doc:"Set to false to leave in sight the repeats of what extract found."`
}

// A SecretVar is an entry of "credentials.envVars".
type SecretVar struct {
	Name    string `json:"name" is:"required" doc:"The variable."`
	Command string `json:"command" doc:"A program and its arguments, which print the value to mask. It runs outside the sandbox on first use. Only in user and managed settings."`
	Mask
}

// An AWSPair is an entry of "credentials.awsPairs".
type AWSPair struct {
	AccessKeyIDVar     string `json:"accessKeyIdVar" is:"required" doc:"The variable with the key's ID."`
	SecretAccessKeyVar string `json:"secretAccessKeyVar" is:"required" doc:"The variable with the secret key."`
	SessionTokenVar    string `json:"sessionTokenVar" doc:"The variable with the session token."`
}

// SigV4 is the value of "credentials.sigv4".
type SigV4 struct {
	Streaming String `json:"streaming" enum:"deny,passthrough" doc:"Bodies signed chunk by chunk."`
	Presigned String `json:"presigned" enum:"deny,passthrough" doc:"Signatures in the URL."`
	SigV4A    String `json:"sigv4a" enum:"deny,passthrough" doc:"Multi-region signatures."`
}
