package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/secrets"
)

// A detector knows the shapes of secrets.
type detector struct{ variable, name, value, assignment, word *regexp.Regexp }

func newDetector() detector {
	return detector{
		variable: regexp.MustCompile(`^[A-Za-z_]\w*$`),
		name:     regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|_KEY|_PAT|_PASS|_PWD)$`),
		// A private key, a URL with a password, or a JWT.
		value:      regexp.MustCompile(`PRIVATE KEY-----|://[^/\s:@]*:[^/\s@$]+@|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.`),
		assignment: regexp.MustCompile(`(?i)(token|secret|password|passwd|apikey|[_-]key|key-data|\b_?auth)["']?[ \t]*[=:>][ \t]*["']?[^\s"'$<{/~]{2}[^\s"'<(]{6,}|\blogin\s+\S+\s+password\s`),
		word:       regexp.MustCompile(`[\w.-]{20,}`),
	}
}

func (d detector) likeVariable(name, value string) bool {
	// The proxy variables are replaced inside, and a path to a secret is none itself.
	_, err := os.Stat(value)
	isPath := err == nil && filepath.IsAbs(value)
	if isPath || strings.HasSuffix(strings.ToLower(name), "_proxy") || !d.variable.MatchString(name) {
		return false
	}
	return d.name.MatchString(name) && len(value) > len("false") || d.inText(value)
}

func (d detector) inText(text string) bool {
	return d.value.MatchString(text) || slices.ContainsFunc(d.word.FindAllString(text, -1), func(word string) bool {
		// Names such as npm_config_user_agent start like tokens.
		return secrets.TokenPrefix(word) != "" && word != strings.ToLower(word)
	})
}

func (d detector) likeFile(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > searchedSize {
		return false
	}
	data, err := os.ReadFile(path)
	bare := slices.Contains([]string{".pgpass", ".vault-token", "token"}, filepath.Base(path))
	return err == nil && (bare || d.inText(string(data)) || d.assignment.Match(data))
}
