package environ

import (
	"bytes"
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// caches are the variables that move a tool's cache, and the directory that
// each gets. Builds outside trust their own caches, so the command must not write to those.
var caches = []struct{ variable, dir string }{
	{"GOCACHE", "go-build"}, {"GOPATH", "go"}, {"GOMODCACHE", "go/pkg/mod"}, {"GOLANGCI_LINT_CACHE", "golangci-lint"},
	{"npm_config_cache", "npm"}, {"YARN_GLOBAL_FOLDER", "yarn-global"},
	{"PIP_CACHE_DIR", "pip"}, {"UV_CACHE_DIR", "uv"}, {"UV_TOOL_DIR", "uv-tools"}, {"UV_TOOL_BIN_DIR", "uv-bin"},
	{"CARGO_HOME", cargoDir},
}

func withCaches(env profile.Environ, policy *profile.Policy) profile.Environ {
	outside := env
	env = withGoModules(env, policy).Without("NPM_CONFIG_CACHE")
	for _, cache := range caches {
		if !isWritable(policy, outside.Get(cache.variable)) {
			env = env.With(filepath.Join(policy.Places.Cache, cache.dir), cache.variable)
		}
	}
	env = withYarn1Cache(env, policy)
	// The cache is a mount of its own, and no hard link crosses mounts.
	if runtime.GOOS == "linux" && env.Get("UV_LINK_MODE") == "" && !isWritable(policy, outside.Get("UV_CACHE_DIR")) {
		env = env.With("copy", "UV_LINK_MODE")
	}
	return env
}

// withYarn1Cache moves Yarn 1's cache by $XDG_CACHE_HOME where it can. Its own variable would
// override a later Yarn's project cache, and those refuse a YARN_* that they do not know.
func withYarn1Cache(env profile.Environ, policy *profile.Policy) profile.Environ {
	if movesUserCaches(policy) {
		env = env.With(filepath.Join(policy.Places.Cache, xdgDir), "XDG_CACHE_HOME")
	}
	if dir := env.Get("YARN_CACHE_FOLDER"); filepath.IsAbs(dir) && !isWritable(policy, dir) {
		env = env.Without("YARN_CACHE_FOLDER")
	}
	if env.Get("YARN_CACHE_FOLDER") == "" && namesYarn1Cache(policy.Places) {
		env = env.With(filepath.Join(policy.Places.Cache, "yarn"), "YARN_CACHE_FOLDER")
	}
	return env
}

// namesYarn1Cache reports whether a .yarnrc outranks $XDG_CACHE_HOME, in a project that is not a later Yarn's.
func namesYarn1Cache(places profile.Places) bool {
	names := slices.ContainsFunc([]string{places.Home, places.Workspace}, func(dir string) bool {
		data, _ := git.ReadFile(filepath.Join(dir, ".yarnrc")) // it may be absent
		return bytes.Contains(data, []byte("cache-folder"))
	})
	if !names {
		return false
	}
	for dir := places.Dir; dir != "/" && dir != places.Home; dir = fspath.Parent(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".yarnrc.yml")); err == nil {
			return false
		}
	}
	return true
}

// isWritable reports whether the user has put a cache where the command may write, which is theirs to choose.
func isWritable(policy *profile.Policy, dir string) bool {
	return filepath.IsAbs(dir) && policy.CheckWrite(dir).Allowed()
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
