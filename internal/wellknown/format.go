package wellknown

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// A Format is a way in which text mixes settings with secrets.
type Format string

// The formats. In each, whatever else looks secret is found too, with nowhere to go.
const (
	// Whole is text that is one secret, and Base64 text that is one in base64.
	Whole  Format = ""
	Base64 Format = "base64"
	// Settings is any other text. Only a URL's password has a site there.
	Settings Format = "settings"
	// Login is lines of keys and values, in which a password goes to the URL beside it.
	Login    Format = "login"
	NPM      Format = "npm"
	Yarn     Format = "yarn"
	Yarn1    Format = "yarn1"
	PyPI     Format = "pypi"
	Gradle   Format = "gradle"
	Maven    Format = "maven"
	NuGet    Format = "nuget"
	Composer Format = "composer"
	Cargo    Format = "cargo"
	Bundler  Format = "bundler"
	Hex      Format = "hex"
	// Docker is the JSON of logins to container registries, which Helm has too.
	Docker   Format = "docker"
	OpenCode Format = "opencode"
	// AgentLogin is the JSON in which an agent saves its sign-ins.
	AgentLogin Format = "agent"
	// YAML has secrets that are to be sent nowhere.
	YAML Format = "yaml"
	// Shell is a shell's start-up file.
	Shell Format = "shell"
)

// A Secret is one that has been found in some text.
type Secret struct {
	// Start and End are where it is written, in bytes, and Value is what a tool makes of that.
	Start, End int
	Value      string
	// Variable is set if the text only names the variable that holds it.
	Variable string
	// Sites are where the tool would send it.
	Sites []Site
	// Encoded is set if it is written in base64, after User.
	Encoded bool
	User    string
	// Assigned is the variable that a shell gives it to. Start and End then take in the name.
	Assigned string
	// Login is set if the format says that it signs in to a registry.
	Login bool
	// RenewsAt is set for a refresh token, as the HOST/PATH that trades it for an access token. Sites are then that one's.
	RenewsAt string
}

// Spell returns how another value is written in the place of s. That value must need no quoting.
func (s Secret) Spell(value string) string {
	if s.Encoded {
		return base64.StdEncoding.EncodeToString([]byte(s.User + value))
	}
	return value
}

// Findings are what a Format makes of some text.
type Findings struct {
	// Secrets are in order, and do not overlap.
	Secrets []Secret
	// Authorities are the files of certificates that the tool is told to trust.
	Authorities []string
}

// Find searches text. beside returns the content of another file in its directory, or "".
func (f Format) Find(text string, beside func(name string) string) (found Findings) {
	var secrets []Secret
	switch f {
	case Whole, Base64:
		return Findings{Secrets: whole(text, f == Base64)}
	case NPM:
		secrets = npmSecrets(found.note(readINI(text, npmSyntax), "cafile"))
	case Yarn1:
		secrets = npmSecrets(readINI(text, yarn1Syntax))
	case Yarn:
		secrets = yarnSecrets(found.note(readYAML(text), "httpsCaFilePath", "caFilePath"))
		if isIndentedByTab(text) { // so nobody can tell which registry a token stands under
			for i := range secrets {
				secrets[i].Sites = nil
			}
		}
	case Login, PyPI:
		secrets = loginSecrets(found.note(readINI(text, pythonSyntax), "cert", "ca_cert"), f == PyPI)
	case Gradle:
		secrets = loginSecrets(readINI(text, javaSyntax), false)
	case Cargo:
		secrets = cargoSecrets(readINI(text, npmSyntax), readINI(beside("config.toml"), npmSyntax))
	case Bundler:
		secrets = bundlerSecrets(readYAML(text))
	case Hex:
		secrets = hexSecrets(text)
	case Composer:
		secrets = composerSecrets(text)
	case Docker:
		secrets = dockerSecrets(text)
	case OpenCode:
		secrets = openCodeSecrets(readJSON(text))
	case AgentLogin:
		secrets = agentSecrets(text)
	case Maven:
		secrets = mavenSecrets(readXML(text), beside)
	case NuGet:
		secrets = nugetSecrets(readXML(text))
	case YAML:
		secrets = yamlSecrets(readYAML(text))
	case Shell:
		secrets = shellSecrets(text)
	}
	for _, s := range append(secrets, sweep(text)...) {
		at, _ := slices.BinarySearchFunc(found.Secrets, s, func(a, b Secret) int { return cmp.Compare(a.Start, b.Start) })
		if (at == 0 || found.Secrets[at-1].End <= s.Start) && (at == len(found.Secrets) || s.End <= found.Secrets[at].Start) && s.Start < s.End {
			found.Secrets = slices.Insert(found.Secrets, at, s)
		}
	}
	return found
}

// Follows reports whether text is in the format at all. If not, nobody can tell which of it is secret.
func (f Format) Follows(text string) bool {
	text = strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	if f == Composer {
		return text == "" || json.Valid([]byte(text))
	}
	return f == Whole || text == "" || strings.ContainsAny(text, "=:#;[{")
}

// note takes the values of some keys for Authorities, and returns all the entries.
func (f *Findings) note(entries []entry, keys ...string) []entry {
	for _, e := range entries {
		if slices.Contains(keys, e.key) && e.value != "" {
			f.Authorities = append(f.Authorities, e.value)
		}
	}
	return entries
}

func whole(text string, encoded bool) []Secret {
	start := len(text) - len(strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark)+"x")) + 1
	e := entry{start: start, value: strings.TrimSpace(text[start:])}
	if e.end = start + len(e.value); encoded {
		return e.encodedLogin(nil, false)
	}
	return e.login(nil)
}

const byteOrderMark = "\ufeff"

// An entry is a key and its value, in any syntax.
type entry struct {
	// section holds the names of what it lies in, outermost first.
	section    []string
	key, value string
	// start and end are where the value is written, inside any quotes.
	start, end int
}

// login returns the entry's value as the secret that signs in to the sites, unless it is empty.
func (e entry) login(sites []Site) []Secret {
	if e.value == "" {
		return nil
	}
	return []Secret{{Start: e.start, End: e.end, Value: e.value, Variable: variableIn(e.value), Sites: sites, Login: true}}
}

// encodedLogin is login for a value in base64, which may start with a user's name and a colon.
func (e entry) encodedLogin(sites []Site, withUser bool) []Secret {
	found := e.login(sites)
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(e.value, "="))
	user, secret, both := strings.Cut(string(decoded), ":")
	switch {
	case found == nil:
	case found[0].Variable != "":
		found[0].Encoded = !withUser // with a user it is sent as it stands
	case err == nil && !withUser:
		found[0].Encoded, found[0].Value = true, string(decoded)
	case err == nil && both && secret != "":
		found[0].Encoded, found[0].User, found[0].Value = true, user+":", secret
	}
	return found
}

// userLogin is login for "USER:PASSWORD", or a token alone.
func (e entry) userLogin(sites []Site) []Secret {
	if user, secret, both := strings.Cut(e.value, ":"); both && secret != "x-oauth-basic" && variableIn(e.value) == "" && e.end-e.start > len(user) {
		e.start, e.value = e.start+len(user)+1, secret
	} else if secret == "x-oauth-basic" {
		e.end, e.value = e.start+len(user), user
	}
	return e.login(sites)
}

// valueOf returns the last value of a key in a section, or "".
func valueOf(entries []entry, key string, section ...string) string {
	for _, e := range slices.Backward(entries) {
		if e.key == key && slices.Equal(e.section, section) {
			return e.value
		}
	}
	return ""
}

// TrustVariable returns the variable that overrules a file's Authorities, if sbx would not set that anyway.
func (f Format) TrustVariable() string {
	switch f {
	case NPM:
		return "npm_config_cafile"
	case Yarn:
		return "YARN_HTTPS_CA_FILE_PATH"
	case PyPI:
		return "TWINE_CERT"
	}
	return ""
}
