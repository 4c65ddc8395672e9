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
	"sbx/internal/inputs"
	"sbx/internal/layer"
	"sbx/internal/rules"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// caches says which tools can write to their stores, as they can in a layer. Builds
// outside trust those, so the other tools are sent to the workspace's cache.
type caches struct {
	*profile.Policy
	outside profile.Environ
	locator layer.Locator
	fs      fspath.Resolver
}

func cachesOf(policy *profile.Policy, outside profile.Environ) caches {
	return caches{policy, outside, layer.NewLocator(policy.Places, outside), fspath.Resolver{}}
}

func (c caches) spare(name string) string { return filepath.Join(c.Places.Cache, name) }

// stays reports whether the command can write to a store where it is.
func (c caches) stays(s layer.Store) bool {
	dir, _ := c.fs.Resolve(c.locator.Find(s))
	if c.Files.Rules.Access(dir) != rules.Writable {
		return false
	}
	// The table's directories are Linux's, and a grant of one that does not exist may open nothing.
	return c.Files.Rules.Layered(dir) || filepath.IsAbs(c.outside.Get(s.Variable)) || runtime.GOOS == "linux" && c.fs.Kind(dir) == fspath.Dir
}

func (c caches) moves(variable string) bool { return !c.stays(layer.StoreMovedBy(variable)) }

func withCaches(env profile.Environ, policy *profile.Policy) profile.Environ {
	c := cachesOf(policy, env)
	if c.moves("GOMODCACHE") {
		env = withGoModules(env, policy)
	}
	for _, s := range layer.Stores {
		if s.Spare != "" && !c.stays(s) {
			env = env.Without(strings.ToUpper(s.Variable)).With(c.spare(s.Spare), s.Variable)
		}
	}
	if c.movesUserCaches() {
		env = env.With(c.spare(xdgDir), "XDG_CACHE_HOME")
	} else if os.Getuid() == 0 && env.Get("XDG_CACHE_HOME") == "" { // root's Yarn 1 would look in /usr/local
		env = env.With(userCaches(policy), "XDG_CACHE_HOME")
	}
	// The cache is a mount of its own, and no hard link crosses mounts.
	if runtime.GOOS == "linux" && env.Get("UV_LINK_MODE") == "" && c.moves("UV_CACHE_DIR") {
		env = env.With("copy", "UV_LINK_MODE")
	}
	if m2 := (layer.Store{Dir: ".m2/repository"}); !c.stays(m2) {
		env = withMavenRepository(env, c.spare("maven"), c.locator.Find(m2))
	}
	return c.withYarn1Cache(env)
}

// withMavenRepository moves Maven's repository. From 3.9 it still reads the user's, as the tail.
func withMavenRepository(env profile.Environ, own, users string) profile.Environ {
	if strings.ContainsAny(own+users, " \t\n,") { // mvn splits the variable at spaces, whatever the quotes
		return env
	}
	return env.With(strings.TrimSpace("-Dmaven.repo.local="+own+" -Dmaven.repo.local.tail="+users+" "+env.Get("MAVEN_OPTS")), "MAVEN_OPTS")
}

// withYarn1Cache leaves Yarn 1's cache to $XDG_CACHE_HOME where it can. Its own variable would
// override a later Yarn's project cache, and those refuse a YARN_* that they do not know.
func (c caches) withYarn1Cache(env profile.Environ) profile.Environ {
	dirs := []string{c.Places.Workspace}
	if c.moves("YARN_CACHE_FOLDER") {
		dirs = append(dirs, c.Places.Home)
		if filepath.IsAbs(env.Get("YARN_CACHE_FOLDER")) {
			env = env.Without("YARN_CACHE_FOLDER")
		}
	}
	if env.Get("YARN_CACHE_FOLDER") == "" && namesYarn1Cache(c.Places, dirs) {
		env = env.With(c.spare("yarn"), "YARN_CACHE_FOLDER")
	}
	return env
}

// namesYarn1Cache reports whether a .yarnrc in one of dirs outranks $XDG_CACHE_HOME, in a project that is not a later Yarn's.
func namesYarn1Cache(places profile.Places, dirs []string) bool {
	names := slices.ContainsFunc(dirs, func(dir string) bool {
		data, _ := git.ReadFile(filepath.Join(dir, ".yarnrc")) // it may be absent
		return bytes.Contains(data, []byte("cache-folder"))
	})
	if !names {
		return false
	}
	for dir := places.Dir; dir != "/" && dir != places.Home; dir = fspath.Parent(dir) {
		if _, err := inputs.Stat(filepath.Join(dir, ".yarnrc.yml")); err == nil {
			return false
		}
	}
	return true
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
		data, _ := inputs.ReadFile(path) // Go ignores an unreadable one too
		saved = strings.Split(string(data), "\n")
	}
	get := func(name, fallback string) string { return cmp.Or(env.Get(name), saved.Get(name), fallback) }

	gopath, _, _ := strings.Cut(get("GOPATH", filepath.Join(home, "go")), ":")
	downloads := filepath.Join(get("GOMODCACHE", filepath.Join(gopath, "pkg", "mod")), "cache", "download")
	if _, err := inputs.Stat(downloads); err != nil || !policy.CheckRead(downloads).Allowed() {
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
	info, err := inputs.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
