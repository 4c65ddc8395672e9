package environ

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/hostport"
	"sbx/profile"
)

// caches are the variables that move a tool's cache, and the directory that
// each gets. Builds outside trust their own caches, so the command must not write to those.
var caches = []struct{ variable, dir string }{
	{"GOCACHE", "go-build"}, {"GOPATH", "go"}, {"GOMODCACHE", "go/pkg/mod"}, {"GOLANGCI_LINT_CACHE", "golangci-lint"},
	{"npm_config_cache", "npm"}, {"YARN_CACHE_FOLDER", "yarn"},
	{"PIP_CACHE_DIR", "pip"}, {"UV_CACHE_DIR", "uv"},
	{"CARGO_HOME", "cargo"},
}

func withCaches(env profile.Environ, policy *profile.Policy) profile.Environ {
	outside := env
	env = withGoModules(env, policy).Without("NPM_CONFIG_CACHE")
	for _, cache := range caches {
		// One that the user has put where the command may write is theirs to choose.
		if dir := outside.Get(cache.variable); !filepath.IsAbs(dir) || !policy.CheckWrite(dir).Allowed() {
			env = env.With(filepath.Join(policy.Places.Cache, cache.dir), cache.variable)
		}
	}
	return env
}

// LinkConfig keeps the user's Cargo configuration in force, since it moves with Cargo's cache.
func LinkConfig(policy *profile.Policy, outside profile.Environ) {
	config := filepath.Join(cmp.Or(outside.Get("CARGO_HOME"), filepath.Join(policy.Places.Home, ".cargo")), "config.toml")
	if _, err := os.Stat(config); err != nil || policy.Files.Disabled {
		return
	}
	// A Root follows no link that a command left in the cache. Failure means that one is there.
	if root, err := os.OpenRoot(policy.Places.Cache); err == nil {
		defer root.Close()
		_ = root.Mkdir("cargo", 0o700)
		_ = root.Symlink(config, "cargo/config.toml")
	}
}

// withGoModules lets Go take the modules that are already on this machine, if
// its module proxy is not allowed. go.sum still checks them.
func withGoModules(env profile.Environ, policy *profile.Policy) profile.Environ {
	home := policy.Places.Home
	config := cmp.Or(env.Get("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	if runtime.GOOS == "darwin" {
		config = filepath.Join(home, "Library", "Application Support")
	}
	var saved profile.Environ
	if path := filepath.Join(config, "go", "env"); isRegular(path) && policy.CheckRead(path).Allowed() {
		data, _ := os.ReadFile(path) // Go ignores an unreadable one too
		saved = strings.Split(string(data), "\n")
	}
	get := func(name, fallback string) string { return cmp.Or(env.Get(name), saved.Get(name), fallback) }

	gopath, _, _ := strings.Cut(get("GOPATH", filepath.Join(home, "go")), ":")
	downloads := filepath.Join(get("GOMODCACHE", filepath.Join(gopath, "pkg", "mod")), "cache", "download")
	if _, err := os.Stat(downloads); err != nil || !policy.CheckRead(downloads).Allowed() {
		return env
	}
	proxies := get("GOPROXY", "https://proxy.golang.org,direct")
	first := proxies[:strings.IndexAny(proxies+",", ",|")]
	if u, err := url.Parse(first); err == nil {
		// The local copy's lists of versions are stale, so a reachable proxy is better.
		if host, err := hostport.ParseHost(u.Hostname()); err == nil && policy.Network.CheckName(host).Allowed() {
			return env
		}
	}
	if slices.ContainsFunc(policy.Credentials.DenyEnv, func(r profile.Rule) bool { return r.Text == "GOPROXY" }) {
		return env
	}
	return env.With((&url.URL{Scheme: "file", Path: downloads}).String()+","+proxies, "GOPROXY")
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
