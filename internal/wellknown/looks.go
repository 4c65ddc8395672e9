package wellknown

import (
	"slices"
	"strings"
	"unicode"
)

// IsToken reports whether the value of a provider's variable is worth masking. An emulator's fixed login is not.
func IsToken(value string) bool {
	value = strings.TrimSpace(value)
	return len(value) >= MinLength && !isStandIn("", value)
}

// LooksSecret reports whether a variable's name and value both look like a secret's, or the value
// holds something that can be nothing else: a provider's token, a private key or a URL's password.
func LooksSecret(name, value string) bool {
	return isSecretPair(name, value) || len(value) >= MinLength && slices.ContainsFunc(sweep(value), func(s Secret) bool { return s.Variable == "" })
}

// A sort is what a name says of its value.
type sort uint8

const (
	ordinary sort = iota
	// doubtful is a name such as SECRET_ID or TOKEN_USER, which mostly holds another thing's name.
	doubtful
	// vague is a name such as SIGNING_KEY or AUTH, which as often holds a word.
	vague
	token
	password
)

var (
	// A name's last word can say that the value only describes a secret, as in TOKEN_URL or PASSWORD_FILE.
	describingWords = []string{
		"file", "filename", "path", "dir", "directory", "home", "sock", "socket", "url", "uri", "endpoint", "host", "domain", "server", "port",
		"id", "ids", "arn", "name", "names", "username", "email", "type", "mode", "method", "provider", "providers", "backend", "store",
		"helper", "command", "cmd", "program", "prompt", "header", "prefix", "field", "format", "algorithm", "enabled", "required", "length",
		"limit", "size", "count", "ttl", "timeout", "expiry", "expires", "expiration", "lifetime", "issuer", "audience", "scope", "scopes",
		"region", "version", "ref", "env", "var", "policy", "regex", "encoding", "encoder", "hasher", "hashers", "validator", "validators", "bucket", "table",
		"namespace", "location", "manager", "engine", "driver", "class", "strategy", "scheme", "model", "rounds",
	}
	// These may say that, or else whose secret it is.
	owningWords = []string{"user", "project"}
	// A key that follows one of these is no secret.
	openKeys = []string{
		"public", "pub", "publishable", "anon", "site", "cache", "sort", "partition", "foreign", "routing", "idempotency", "gpg",
		"project", "config", "starship",
	}
)

// sortOf goes by whole words, so that neither TOKENIZERS nor KEYBOARD counts.
func sortOf(name string) sort {
	if !mentionsSecret(name) {
		return ordinary
	}
	all := words(name)
	switch last := len(all) - 1; {
	case slices.Contains(all, "public") || name == "STARSHIP_SESSION_KEY" || name == "XDG_ACTIVATION_TOKEN":
		return ordinary
	case slices.Contains(owningWords, all[last]), last > 0 && all[last-1] == "secret" && all[last] == "id": // the password of Vault's AppRole
		return min(doubtful, sortOfWords(all[:last]))
	case slices.Contains(describingWords, all[last]):
		return ordinary
	}
	return sortOfWords(all)
}

func sortOfWords(all []string) (s sort) {
	for i, word := range all {
		ends := func(suffixes ...string) bool {
			return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(word, suffix) })
		}
		switch {
		case ends("password", "passwd", "passphrase", "sshpass"), (word == "pass" || word == "pwd" || word == "pw") && i > 0 && i == len(all)-1 && all[i-1] != "ask":
			return password
		case ends("token", "secret", "apikey", "accesskey", "secretkey", "privatekey", "accountkey"), word == "pat",
			word == "key" && i > 0 && slices.Contains([]string{"api", "access", "private", "master", "encryption", "license", "account"}, all[i-1]):
			s = token
		case word == "key" && (i == 0 || !slices.Contains(openKeys, all[i-1])),
			slices.Contains([]string{"auth", "authorization", "credential", "credentials", "creds", "secrets", "tokens", "keys", "salt", "cookie", "jwt", "bearer", "pass"}, word):
			s = max(s, vague)
		}
	}
	return s
}

// mentionsSecret spares most names the splitting into words. It is asked about every variable at every start.
func mentionsSecret(name string) bool {
	for i := range len(name) - 1 {
		switch string([]byte{name[i] | 0x20, name[i+1] | 0x20}) {
		case "pa", "pw", "ke", "cr", "au", "lt", "ok", "jw", "be": // as in token, secret and cookie too
			return true
		}
	}
	return false
}

// words splits a name at all but letters, and where a capital follows a small letter. It returns them in lower case.
func words(name string) (all []string) {
	start := -1
	for i, r := range name + " " {
		breaks := !unicode.IsLetter(r) || i > 0 && unicode.IsUpper(r) && unicode.IsLower(rune(name[i-1]))
		if breaks && start >= 0 {
			all, start = append(all, strings.ToLower(name[start:i])), -1
		}
		if start < 0 && unicode.IsLetter(r) {
			start = i
		}
	}
	if all == nil {
		return []string{""}
	}
	return all
}

func isSecretPair(name, value string) bool {
	const shortestPassword, shortestNumber = 6, 16
	value = strings.TrimSpace(value)
	scheme, credential, _ := strings.Cut(value, " ")
	switch {
	case len(value) < shortestPassword || isReference(value) || isPath(value) || isScheme(scheme) && isReference(credential):
		return false
	case isScheme(scheme) && LooksRandom(credential): // a header's value, under any name
		return true
	case strings.Contains(value, "://"):
		// A webhook's address is all that it takes to post there. Other URLs are judged by their parts.
		return strings.Contains(strings.ToLower(name), "webhook") && LooksRandom(value[strings.LastIndexByte(value, '/')+1:])
	case name == "BW_SESSION" || strings.HasPrefix(name, "OP_SESSION_"): // which unlock password managers
		return true
	case strings.HasPrefix(name, "OTEL_") && strings.HasSuffix(name, "_HEADERS"): // each vendor has its own name for the key's header
		return slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '=' }), LooksRandom)
	case bundlerHost(name) != "":
		return true
	case isSeedPhrase(name, value):
		return true
	}
	switch sortOf(name) {
	case password:
		return !isStandIn(name, value)
	case token:
		return len(value) >= MinLength && !isStandIn(name, value) && (len(value) >= shortestNumber || strings.Trim(value, "0123456789.") != "")
	case vague:
		return LooksRandom(value) && !isSigningKeyID(name, value) || isScheme(scheme) && len(credential) >= MinLength
	case doubtful:
		return LooksRandom(value) && !isResourceName(value) || TokenPrefix(value) != ""
	}
	return false
}

// isSigningKeyID reports whether a setting such as git's user.signingkey holds a key's ID or fingerprint, as GnuPG prints them.
func isSigningKeyID(name, value string) bool {
	value = strings.TrimPrefix(value, "0x")
	return (len(value) == 16 || len(value) == 40) && strings.Trim(value, "0123456789ABCDEF") == "" && strings.Contains(strings.ToLower(name), "signing")
}

// isResourceName tells "prod/s3/db2-eu1" from a UUID, and from text with a random part.
func isResourceName(value string) bool {
	parts := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("-_./:@", r) })
	return strings.Trim(strings.ToLower(value), "0123456789abcdef-") != "" && !slices.ContainsFunc(parts, LooksRandom)
}

// isSeedPhrase reports whether a variable holds the words from which a wallet's keys are made.
func isSeedPhrase(name, value string) bool {
	const fewestWords = 12
	return strings.Count(value, " ") >= fewestWords-1 && (strings.HasSuffix(name, "MNEMONIC") || strings.HasSuffix(name, "SEED_PHRASE")) &&
		!strings.HasPrefix(value, "test test ") // that of Hardhat's and Anvil's local chains
}

func isScheme(word string) bool {
	return strings.EqualFold(word, "bearer") || strings.EqualFold(word, "basic") || strings.EqualFold(word, "token")
}

// isReference reports whether value only says where the secret is: a variable, a command, a template or a vault's entry.
func isReference(value string) bool {
	if name, ok := strings.CutPrefix(value, "$"); ok && name != "" {
		return name[0] == '{' || name[0] == '(' || IsVariableName(name) && (name == strings.ToUpper(name) || name == strings.ToLower(name))
	}
	return slices.ContainsFunc([]string{"`", "{{", "%(", "op://", "arn:", "{env:", "{file:"}, func(start string) bool { return strings.HasPrefix(value, start) }) ||
		strings.HasPrefix(value, "<") && strings.HasSuffix(value, ">")
}

// isPath tells a file's name from base64 that starts with a slash.
func isPath(value string) bool {
	first, _, nested := strings.Cut(value[1:], "/")
	return strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../") || strings.HasPrefix(value, "$HOME/") ||
		value[0] == '/' && nested && (first == "Users" || len(first) > 1 && first == strings.ToLower(first) && !strings.Contains(value, "+"))
}

// IsVariableName reports whether a shell takes name for a variable's.
func IsVariableName(name string) bool {
	return name != "" && !isDigit(name[0]) && !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII || !isAlnum(byte(r)) && r != '_' })
}

// standIns are what people put where a development server needs some password, and examples where a reader's belongs.
var standIns = []string{
	"password", "passwd", "pass", "pwd", "secret", "token", "key", "api", "admin", "root", "user", "guest", "test", "tests", "testing", "dev",
	"development", "local", "localhost", "example", "sample", "dummy", "fake", "mock", "demo", "default", "changeme", "changeit", "change",
	"me", "placeholder", "your", "here", "my", "app", "none", "null", "true", "false", "unused", "empty", "not", "needed", "required", "set",
	"insecure", "todo", "postgres", "postgresql", "mysql", "mariadb", "mongo", "mongodb", "redis", "rabbitmq", "elastic", "minio", "minioadmin",
	"localstack", "ollama", "docker", "db", "database", "android", "foo", "bar", "sk",
}

// isStandIn reports whether value has only such words, or those of its own name, and a few digits.
func isStandIn(name, value string) bool {
	const mostDigits = 4
	own := words(name)
	return len(value)-len(strings.Map(dropDigit, value)) <= mostDigits && !slices.ContainsFunc(words(value), func(word string) bool {
		return strings.Trim(word, "x") != "" && !slices.Contains(standIns, word) && !slices.Contains(own, word)
	})
}

func dropDigit(r rune) rune {
	if unicode.IsDigit(r) {
		return -1
	}
	return r
}

// LooksRandom reports whether value is too long and too mixed to be a word, or to turn up in other data by chance.
func LooksRandom(value string) bool {
	const shortest, fewestChanges = 12, 3
	changes := 0
	for i := 1; i < len(value); i++ {
		switch a, b := value[i-1], value[i]; {
		case b == ' ':
			return false
		case isAlnum(a) && isAlnum(b) && (isDigit(a) != isDigit(b) || a >= 'a' && b <= 'Z'):
			changes++
		}
	}
	return len(value) >= shortest && changes >= fewestChanges
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isAlnum(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }
