package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/secrets"
)

// looks are the shapes of secrets.
type looks struct{ variable, name, value, assignment, word *regexp.Regexp }

func newLooks() looks {
	return looks{
		variable: regexp.MustCompile(`^[A-Za-z_]\w*$`),
		name:     regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|_KEY|_PAT|_PASS|_PWD)$`),
		// A private key, a URL with a password, or a JWT.
		value:      regexp.MustCompile(`PRIVATE KEY-----|://[^/\s:@]*:[^/\s@$]+@|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.`),
		assignment: regexp.MustCompile(`(?i)(token|secret|password|passwd|apikey|[_-]key|key-data|\b_?auth)["']?[ \t]*[=:>][ \t]*["']?[^\s"'$<{/~]{2}[^\s"'<(]{6,}|\blogin\s+\S+\s+password\s`),
		word:       regexp.MustCompile(`[\w.-]{20,}`),
	}
}

func (l looks) likeVariable(name, value string) bool {
	// The proxy variables are replaced inside, and a path to a secret is none itself.
	_, err := os.Stat(value)
	isPath := err == nil && filepath.IsAbs(value)
	if isPath || strings.HasSuffix(strings.ToLower(name), "_proxy") || !l.variable.MatchString(name) {
		return false
	}
	return l.name.MatchString(name) && len(value) > len("false") || l.inText(value)
}

func (l looks) inText(text string) bool {
	return l.value.MatchString(text) || slices.ContainsFunc(l.word.FindAllString(text, -1), func(word string) bool {
		// Names such as npm_config_user_agent start like tokens.
		return secrets.TokenPrefix(word) != "" && word != strings.ToLower(word)
	})
}

func (l looks) likeFile(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > searchedSize {
		return false
	}
	data, err := os.ReadFile(path)
	bare := slices.Contains([]string{".pgpass", ".vault-token", "token"}, filepath.Base(path))
	return err == nil && (bare || l.inText(string(data)) || l.assignment.Match(data))
}
