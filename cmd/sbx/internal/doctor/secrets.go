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
	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/secrets"
	"sbx/internal/wellknown"
	"sbx/profile"
)

// The limits of the search for files.
const (
	searchDepth   = 4
	searchEntries = 50000
	storeEntries  = 500
)

var (
	// projectFiles are globs for the names of files in which projects keep secrets.
	projectFiles = []string{
		".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", ".mcp.json", "auth.json", "*.pem", "*.key",
		"id_*", "*.tfvars", "*.tfstate", "credentials", "credentials.*", "secrets.*", "*service?account*.json",
	}
	// What is named so is about secrets, and holds none: a sample, a manual or a program.
	otherFiles = []string{
		"*.example", "*.sample", "*.template", "*.dist", "*.pub", "*.md", "*.rst", "*.html", "*.txtar", "*.go", "*.rs", "*.py", "*.rb", "*.js",
		"*.mjs", "*.ts", "*.tsx", "*.java", "*.kt", "*.cs", "*.c", "*.h", "*.php", "*.tf",
	}
	// Those in these directories are other people's, or made up for tests.
	otherDirs = []string{
		".git", "node_modules", "vendor", "*venv", "target", "testdata", "fixtures", "__fixtures__", "examples",
	}
)

// A suggestion is an entry of credentials.envVars or credentials.files.
type suggestion struct {
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
	Mode string `json:"mode"`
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
	var found struct {
		EnvVars []suggestion `json:"envVars,omitempty"`
		Files   []suggestion `json:"files,omitempty"`
	}
	scrubber := vault.Scrubber()
	for _, pair := range slices.Sorted(slices.Values(env)) {
		name, value, _ := strings.Cut(pair, "=")
		d := policy.CheckVariable(name, value)
		if d.Allowed() && !environ.IsOwn(name) && wellknown.IsVariableName(name) && wellknown.LooksSecret(name, value) && scrubber.Replace(value) == value {
			if d.Rule.Scope != profile.ScopeBuiltin {
				r.add("secret variable", Exposed, name+", by "+d.Rule.String(), "")
			} else {
				r.add("secret variable", Exposed, name, "")
			}
			found.EnvVars = append(found.EnvVars, suggestion{Name: name, Mode: "deny"})
		}
	}
	for _, c := range slices.Concat(homeCandidates(policy.Places), projectCandidates(policy.Places)) {
		hide := suggestion{Path: policy.Places.Tilde(c.path), Mode: "deny"}
		if !slices.Contains(found.Files, hide) && policy.CheckRead(c.path).Allowed() && c.holdsSecret(policy) {
			r.add("secret file", Exposed, hide.Path, "")
			found.Files = append(found.Files, hide)
		}
	}
	count := len(found.EnvVars) + len(found.Files)
	if count == 0 {
		r.add("secrets", OK, "none found in the command's sight", "")
		return
	}
	entries, _ := json.Marshal(found) // strings cannot fail
	r.add("secrets", Exposed, fmt.Sprintf("commands can read the %d above; your own settings can hide them", count), `{"sandbox":{"credentials":`+string(entries)+`}}`)
}

// A candidate is a file that is worth a look.
type candidate struct {
	path   string
	format wellknown.Format
}

func (c candidate) holdsSecret(policy *profile.Policy) bool {
	data, _ := git.ReadFile(c.path) // what the user cannot read, a command cannot either
	return slices.ContainsFunc(c.format.Find(string(data), policy.Beside(c.path)).Secrets, func(s wellknown.Secret) bool { return s.Variable == "" })
}

// homeCandidates are the stores, which the settings may have opened again, and the files at the top, where copies and backups gather.
func homeCandidates(places profile.Places) (all []candidate) {
	for _, f := range wellknown.MixedFiles {
		all = append(all, candidate{filepath.Join(places.Home, f.Path), f.Format})
	}
	for _, store := range []string{".netrc", ".pgpass", ".vault-token"} { // in which nothing marks the secret
		all = append(all, candidate{filepath.Join(places.Home, store), wellknown.Whole})
	}
	for _, store := range slices.Concat([]string{".", ".ssh", ".claude/.credentials.json"}, wellknown.Stores, wellknown.RarerStores) {
		path := filepath.Join(places.Home, store)
		all = append(all, candidate{path, wellknown.Settings})
		entries, _ := fspath.List(path) // most are files, or absent
		for _, e := range entries[:min(len(entries), storeEntries)] {
			if !matchesAny(otherFiles, e.Name) {
				all = append(all, candidate{fspath.Child(path, e.Name), wellknown.Settings})
			}
		}
	}
	return all
}

func projectCandidates(places profile.Places) []candidate {
	all := []candidate{{filepath.Join(places.Workspace, ".git", "config"), wellknown.Settings}}
	seen := 0
	_ = fs.WalkDir(os.DirFS(places.Workspace), ".", func(path string, d fs.DirEntry, err error) error {
		name := filepath.Base(path)
		seen++
		switch {
		case seen > searchEntries:
			return fs.SkipAll
		case err != nil: // what the user cannot read, a command cannot either
		case d.IsDir() && (strings.Count(path, "/") >= searchDepth || matchesAny(otherDirs, name)):
			return fs.SkipDir
		case name == ".netrc":
			all = append(all, candidate{filepath.Join(places.Workspace, path), wellknown.Whole})
		case matchesAny(projectFiles, name) && !matchesAny(otherFiles, name):
			all = append(all, candidate{filepath.Join(places.Workspace, path), wellknown.Settings})
		}
		return nil
	})
	return all
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return rules.MatchName(glob, name) })
}
