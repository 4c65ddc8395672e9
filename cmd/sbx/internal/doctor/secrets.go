package doctor

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/environ"
	"sbx/internal/rules"
	"sbx/internal/secrets"
	"sbx/profile"
)

// The limits of the search for files.
const (
	searchDepth   = 4
	searchEntries = 50000
	searchedSize  = 1 << 20
)

// homeFiles are globs for where tools keep secrets. A credential store among them may have been re-opened.
var homeFiles = []string{
	".npmrc", ".yarnrc.yml", ".pypirc", ".config/pip/pip.conf", ".cargo/credentials*", ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties",
	".kube/config", ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".config/hub", ".config/glab-cli/config.yml", ".config/rclone/rclone.conf", ".cache/huggingface/token",
	".env", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".gitconfig", ".ssh/*",
	".aws/credentials", ".netrc", ".git-credentials", ".config/gh/hosts.yml", ".docker/config.json", ".vault-token", ".claude/.credentials.json", ".codex/auth.json",
}

// projectFiles are globs for the names of such files in a workspace.
var projectFiles = []string{
	".env", ".env.*", "*.env", ".envrc", ".npmrc", ".pypirc", ".netrc", "*.pem", "*.key", "id_*", "*.tfvars", "*.tfstate", "credentials*", "secrets.*", "*service?account*.json",
}

// A suggestion is an entry of credentials.envVars or credentials.files.
type suggestion struct {
	Name        string   `json:"name,omitempty"`
	Path        string   `json:"path,omitempty"`
	Mode        string   `json:"mode"`
	InjectHosts []string `json:"injectHosts,omitempty"`
}

// secrets names what looks like a secret and is in the command's sight. It never gives a value.
func (r *Result) secrets(policy *profile.Policy, env profile.Environ) {
	vault, err := secrets.Open(policy, env)
	if err != nil {
		r.fail("masks", err)
		return
	}
	for _, n := range vault.Notices {
		r.add("masks", Limited, n.Text, n.Hint)
	}
	detect := newDetector()
	var found struct {
		EnvVars []suggestion `json:"envVars,omitempty"`
		Files   []suggestion `json:"files,omitempty"`
	}
	for _, pair := range slices.Sorted(slices.Values(environ.WithoutSecrets(env, policy))) {
		name, value, _ := strings.Cut(pair, "=")
		if detect.likeVariable(name, value) && vault.Scrubber().Replace(value) == value {
			r.add("secret variable", Exposed, name, "")
			found.EnvVars = append(found.EnvVars, suggestVariable(name, value))
		}
	}
	for _, path := range candidates(policy.Places) {
		if policy.CheckRead(path).Allowed() && detect.likeFile(path) {
			path = policy.Places.Tilde(path)
			r.add("secret file", Exposed, path, "")
			found.Files = append(found.Files, suggestion{Path: path, Mode: "deny"})
		}
	}
	count := len(found.EnvVars) + len(found.Files)
	if count == 0 {
		r.add("secrets", OK, "none found in the command's sight", "")
		return
	}
	entries, _ := json.Marshal(found) // strings cannot fail
	r.add("secrets", Exposed, fmt.Sprintf("commands can read the %d above; your own settings can hide or mask them", count), `{"sandbox":{"credentials":`+string(entries)+`}}`)
}

// suggestVariable masks a token whose service is plain to see, and hides the rest.
func suggestVariable(name, value string) suggestion {
	s := suggestion{Name: name, Mode: "mask"}
	switch prefix := secrets.TokenPrefix(value); {
	case strings.HasPrefix(prefix, "gh"), prefix == "github_pat_":
		s.InjectHosts = []string{"github.com", "*.github.com"}
	case strings.HasPrefix(prefix, "sk-ant-"):
		s.InjectHosts = []string{"api.anthropic.com"}
	case prefix == "sk-proj-":
		s.InjectHosts = []string{"api.openai.com"}
	case prefix == "npm_":
		s.InjectHosts = []string{"registry.npmjs.org"}
	case prefix == "hf_":
		s.InjectHosts = []string{"huggingface.co"}
	case name == "AWS_ACCESS_KEY_ID" && len(value) >= secrets.MinLength:
		s.InjectHosts = []string{"*.amazonaws.com"}
	case name != "AWS_SECRET_ACCESS_KEY" && name != "AWS_SESSION_TOKEN" || len(value) < secrets.MinLength:
		s.Mode = "deny"
	}
	return s
}

// candidates returns the files that are worth a look.
func candidates(places profile.Places) []string {
	var paths []string
	for _, glob := range homeFiles {
		names, _ := fs.Glob(os.DirFS(places.Home), glob) // the globs are valid
		for _, name := range names {
			paths = append(paths, filepath.Join(places.Home, name))
		}
	}
	seen := 0
	_ = fs.WalkDir(os.DirFS(places.Workspace), ".", func(path string, d fs.DirEntry, err error) error {
		named := func(glob string) bool { return rules.MatchName(glob, filepath.Base(path)) }
		seen++
		switch {
		case seen > searchEntries:
			return fs.SkipAll
		case err != nil: // what the user cannot read, a command cannot either
		case d.IsDir() && (strings.Count(path, "/") >= searchDepth || slices.ContainsFunc([]string{".git", "node_modules", "vendor", "*venv", "target"}, named)):
			return fs.SkipDir
		case slices.ContainsFunc(projectFiles, named) && !slices.ContainsFunc([]string{"*.example", "*.sample", "*.template", "*.pub"}, named):
			paths = append(paths, filepath.Join(places.Workspace, path))
		}
		return nil
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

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
