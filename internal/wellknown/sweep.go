package wellknown

import (
	"net/url"
	"slices"
	"strings"
	"sync"
)

// sweep finds the secrets that show in text of any syntax, comments included. They may overlap, and the surer come first.
func sweep(text string) []Secret {
	return slices.Concat(privateKeys(text), urlPasswords(text), urlSignatures(text), dsnPasswords(text), assignments(text), tokens(text))
}

func literal(text string, start, end int) Secret {
	return Secret{Start: start, End: end, Value: text[start:end]}
}

// until returns the place of the first of some bytes at or after start, or else the end.
func until(text string, start int, stops string) int {
	if n := strings.IndexAny(text[start:], stops); n >= 0 {
		return start + n
	}
	return len(text)
}

// past returns the first place at or after start that has none of some bytes.
func past(text string, start int, skipped string) int {
	return len(text) - len(strings.TrimLeft(text[start:], skipped))
}

// places yields the end of each occurrence of mark.
func places(text, mark string) func(func(int) bool) {
	return func(yield func(int) bool) {
		for at := 0; ; {
			n := strings.Index(text[at:], mark)
			if at += n + len(mark); n < 0 || !yield(at) {
				return
			}
		}
	}
}

// privateKeys finds the bodies of keys in PEM.
func privateKeys(text string) (found []Secret) {
	const shortest = 32
	for at := range places(text, "PRIVATE KEY-----") {
		body, _, _ := strings.Cut(text[at:], "-----END")
		begins := strings.LastIndex(text[max(0, at-64):at], "-----BEGIN") > strings.LastIndex(text[max(0, at-64):at], "-----END")
		if start := past(text, at, " \t\r\n"); begins && len(strings.TrimSpace(body)) >= shortest {
			found = append(found, literal(text, start, start+len(strings.TrimSpace(body))))
		}
	}
	return found
}

// urlPasswords finds each URL's password, or the token that stands in its user's place.
func urlPasswords(text string) (found []Secret) {
	for start := range places(text, "://") {
		authority := authorityAt(text, start)
		at := strings.LastIndexByte(authority, '@')
		if at < 0 {
			continue
		}
		s := literal(text, start, start+at)
		user, secret, both := strings.Cut(s.Value, ":")
		switch {
		case both && secret != "" && secret != "x-oauth-basic":
			s = literal(text, start+len(user)+1, start+at)
		case TokenPrefix(user) != "" || LooksRandom(user) && !strings.Contains(authority, "sentry"): // whose key is meant to be public
			s = literal(text, start, start+len(user))
		default:
			continue
		}
		if decoded, err := url.PathUnescape(s.Value); err == nil {
			s.Value = decoded
		}
		if s.Variable = variableIn(s.Value); s.Variable == "" && (isReference(s.Value) || both && secret == user || isStandIn("", s.Value)) {
			continue
		}
		if scheme := strings.ToLower(text[max(0, start-len("https://")):start]); strings.HasSuffix(scheme, "http://") || scheme == "https://" {
			s.Sites = siteOf(scheme + authority[at+1:until(authority, at, ",|;")])
		}
		found = append(found, s)
	}
	return found
}

// authorityAt returns a URL's login and host. People paste in passwords with a slash, as base64 has, and many drivers take them.
func authorityAt(text string, start int) string {
	const longest, stops = 2048, " \t\r\n\"'<>"
	strict := text[start:until(text, start, "/"+stops)]
	user, after, both := strings.Cut(strict, ":")
	if !both || strings.ContainsAny(strict, "@[") || isReference(after) {
		return strict
	}
	rest := text[start:min(len(text), start+longest)]
	login, _, found := strings.Cut(rest[:until(rest, 0, stops)], "@")
	if !found || strings.Contains(login, "://") {
		return strict
	}
	// What reads as a host and a port is that, as in http://localhost:4873/@scope/name, unless the rest can only be a password.
	secret := login[len(user)+1:]
	if port := after[:until(after, 0, ",;?#")]; strings.Trim(port, "0123456789") == "" || strings.Contains(user, ".") {
		if !LooksRandom(secret) || secret == strings.ToLower(secret) || strings.ContainsAny(secret, "?.") || strings.HasSuffix(secret, "/") {
			return strict
		}
	}
	return text[start:until(text, start+len(login), "/"+stops)]
}

// urlSignatures finds what makes a signed URL a key: Azure's "sig", and the signatures of S3, CloudFront and Google Cloud Storage.
func urlSignatures(text string) (found []Secret) {
	const shortest, longestName = 16, len("&X-Goog-Signature=")
	for at := range places(text, "=") {
		before := text[max(0, at-longestName):at]
		mark := strings.LastIndexAny(before, "?&;")
		if mark < 0 || !slices.Contains([]string{"sig=", "signature=", "x-amz-signature=", "x-goog-signature="}, strings.ToLower(before[mark+1:])) {
			continue
		}
		if s := literal(text, at, until(text, at, "&;# \t\r\n\"'<>")); len(s.Value) >= shortest && !isReference(s.Value) {
			found = append(found, s)
		}
	}
	return found
}

// aliasTest returns what reports whether a value that starts at some place is the command of an alias of git's or Cargo's, whose name says nothing.
func aliasTest(text string) func(start int) bool {
	entries := sync.OnceValue(func() []entry { return readINI(text, npmSyntax) })
	return func(start int) bool {
		i, found := slices.BinarySearchFunc(entries(), start, func(e entry, start int) int { return e.start - start })
		return found && strings.EqualFold(strings.Join(entries()[i].section, ""), "alias")
	}
}

// assignments finds NAME=value, "name": "value" and <name>value, where both look secret.
func assignments(text string) (found []Secret) {
	const longestName = 100
	isAlias := aliasTest(text)
	for at := until(text, 0, "=:>"); at < len(text); at = until(text, at+1, "=:>") {
		before := strings.TrimRight(text[max(0, at-longestName):at], aroundKeys)
		first := len(before)
		for first > 0 && (isAlnum(before[first-1]) || strings.IndexByte("_.-", before[first-1]) >= 0) {
			first--
		}
		name := before[first:]
		if strings.HasSuffix(before[:first], "alias ") || strings.HasPrefix(name, "alias.") { // a shell's, and git's on a command line
			continue
		}
		if text[at] == ':' && endsDirectory(text[max(0, at-longestName):at], name) && at+1 < len(text) && text[at+1] != ' ' {
			continue
		} else if strings.EqualFold(name, "pwd") && strings.HasSuffix(strings.TrimRight(before[:first], " "), ";") { // in ODBC's connection strings
			name = "password"
		}
		if !mentionsSecret(name) && !strings.Contains(strings.ToLower(name), "webhook") && !strings.Contains(name, "_SESSION") && bundlerHost(name) == "" ||
			text[at] == '>' && !strings.HasSuffix(before[:first], "<") {
			continue
		}
		start, stops := past(text, at+1, " \t"), " \t\r\n\"';&,}<"
		if text[at] == '>' {
			start, stops = past(text, start, "\r\n \t"), "<\r\n"
		} else if start < len(text) && (text[start] == '"' || text[start] == '\'') {
			start, stops = start+1, text[start:start+1]+"\r\n"
		} else if end := until(text, start, stops); isScheme(text[start:end]) {
			name, start = "token", past(text, end, " ")
		}
		if s := literal(text, start, until(text, start, stops)); isSecretPair(name, s.Value) && !isAlias(start) {
			found, at = append(found, s), s.End-1
		}
	}
	return found
}

// endsDirectory reports whether text ends in a path's last name. The colon after that separates a list such as $PATH.
func endsDirectory(text, name string) bool {
	return strings.HasSuffix(text, "/"+name) && !strings.HasSuffix(text, "//"+name)
}

// dsnPasswords finds the password in "USER:PASSWORD@tcp(HOST)/DATABASE", as Go's MySQL driver takes it.
func dsnPasswords(text string) (found []Secret) {
	const mark = "@tcp("
	for at := range places(text, mark) {
		end := at - len(mark)
		login := text[strings.LastIndexAny(text[:end], " \t\r\n\"'")+1 : end]
		if _, rest, isURL := strings.Cut(login, "://"); isURL {
			login = rest
		}
		if user, secret, _ := strings.Cut(login, ":"); secret != "" && !isReference(secret) && !isStandIn(user, secret) {
			found = append(found, literal(text, end-len(secret), end))
		}
	}
	return found
}

// tokens finds the words that start as a provider's token does and go on at random, and JWTs.
func tokens(text string) (found []Secret) {
	const shortest = 20
	for start, end := 0, 0; end < len(text); start = end + 1 {
		for end = start; end < len(text) && (isAlnum(text[end]) || text[end] == '_' || text[end] == '-' || text[end] == '.'); {
			end++
		}
		word := text[start:end]
		if len(word) < shortest {
			continue
		}
		// Names such as npm_config_user_agent, and a directory's such as sk-learn-v1, start like tokens.
		prefix := TokenPrefix(word)
		inPath := start > 0 && text[start-1] == '/' && word == strings.ToLower(word)
		if prefix != "" && !inPath && !strings.HasPrefix(word, "npm_config_") && !strings.HasPrefix(word, "npm_package_") && LooksRandom(word[len(prefix):]) ||
			strings.HasPrefix(word, "eyJ") && strings.Contains(word, ".eyJ") {
			found = append(found, literal(text, start, end))
		}
	}
	return found
}

// variableIn returns the variable that value stands for, as in ${NAME}, ${NAME?}, ${NAME:-default} or Maven's ${env.NAME}.
func variableIn(value string) string {
	inner, ok := strings.CutPrefix(value, "${")
	if !ok || strings.IndexByte(inner, '}') != len(inner)-1 {
		return ""
	}
	inner = strings.TrimPrefix(inner, "env.")
	if name := inner[:until(inner, 0, "?:-}")]; IsVariableName(name) {
		return name
	}
	return ""
}
