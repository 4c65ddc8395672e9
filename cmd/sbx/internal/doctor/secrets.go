package doctor

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/environ"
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
	looks := newDetector()
	var found struct {
		EnvVars []suggestion `json:"envVars,omitempty"`
		Files   []suggestion `json:"files,omitempty"`
	}
	for _, pair := range slices.Sorted(slices.Values(environ.WithoutSecrets(env, policy))) {
		name, value, _ := strings.Cut(pair, "=")
		if looks.likeVariable(name, value) && vault.Scrubber().Replace(value) == value {
			r.add("secret variable", Exposed, name, "")
			found.EnvVars = append(found.EnvVars, suggestVariable(name, value))
		}
	}
	for _, path := range candidates(policy.Places) {
		if policy.CheckRead(path).Allowed() && looks.likeFile(path) {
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
		named := func(glob string) bool { ok, _ := filepath.Match(glob, filepath.Base(path)); return ok }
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
