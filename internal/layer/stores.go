package layer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/profile"
)

// A Store is where a tool keeps what it has downloaded or compiled.
type Store struct {
	// Dir is where it is on Linux by default, from the home directory.
	Dir string
	// Variable moves it, if it is not "".
	Variable string
	// Spare is the directory in the workspace's cache to which sbx sets Variable where there is no layer, or "".
	Spare string
	// Config is a file of the user's, and Key the setting in it, that move it too.
	Config, Key string
	// SpareOnly marks a directory that gets no layer.
	SpareOnly bool
	// Browser marks one that is needed with user namespaces. Those rule out the gate, which would make it on demand.
	Browser bool
}

// Stores is the one table of them. Those in ~/.cache are listed for their variables alone.
var Stores = []Store{
	{Dir: ".cache"},
	{Dir: ".cache/ccache", Variable: "CCACHE_DIR", Spare: "ccache", Config: ".config/ccache/ccache.conf", Key: "cache_dir"},
	{Dir: ".ccache"},
	{Dir: ".cache/pre-commit", Variable: "PRE_COMMIT_HOME", Spare: "pre-commit"},
	{Dir: ".conan2", Variable: "CONAN_HOME"},

	{Dir: "go", Variable: "GOPATH", Spare: "go", Config: ".config/go/env", Key: "GOPATH"},
	{Dir: "go/pkg/mod", Variable: "GOMODCACHE", Spare: "go/pkg/mod", Config: ".config/go/env", Key: "GOMODCACHE"},
	{Dir: ".cache/go-build", Variable: "GOCACHE", Spare: "go-build", Config: ".config/go/env", Key: "GOCACHE"},
	{Dir: ".cache/golangci-lint", Variable: "GOLANGCI_LINT_CACHE", Spare: "golangci-lint"},

	{Dir: ".npm", Variable: "npm_config_cache", Spare: "npm", Config: ".npmrc", Key: "cache"},
	{Dir: ".local/share/pnpm", Variable: "PNPM_HOME", Spare: "pnpm"},
	{Dir: ".local/share/pnpm/store", Variable: "pnpm_config_store_dir", Config: ".config/pnpm/rc", Key: "store-dir"},
	{Dir: ".pnpm-store", Config: ".npmrc", Key: "store-dir"},
	{Dir: ".local/state/pnpm"},
	{Dir: ".cache/yarn", Variable: "YARN_CACHE_FOLDER", Config: ".yarnrc", Key: "cache-folder"},
	{Dir: ".yarn"},
	{Dir: ".yarn/berry", Variable: "YARN_GLOBAL_FOLDER", Spare: "yarn-global", Config: ".yarnrc.yml", Key: "globalFolder"},
	{Dir: ".bun", Variable: "BUN_INSTALL"},
	{Dir: ".bun/install/cache", Variable: "BUN_INSTALL_CACHE_DIR", Spare: "bun"},
	{Dir: ".cache/deno", Variable: "DENO_DIR", Spare: "deno"},
	{Dir: ".local/share/fnm", Variable: "FNM_DIR"},
	{Dir: ".local/state/fnm_multishells"},

	{Dir: ".cache/pip", Variable: "PIP_CACHE_DIR", Spare: "pip", Config: ".config/pip/pip.conf", Key: "cache-dir"},
	{Dir: ".cache/uv", Variable: "UV_CACHE_DIR", Spare: "uv", Config: ".config/uv/uv.toml", Key: "cache-dir"},
	{Dir: ".local/share/uv"},
	{Dir: ".local/share/uv/tools", Variable: "UV_TOOL_DIR", Spare: "uv-tools"},
	{Dir: ".local/share/uv/python", Variable: "UV_PYTHON_INSTALL_DIR"},
	{Dir: ".local/bin", Variable: "UV_TOOL_BIN_DIR", Spare: "uv-bin", SpareOnly: true},
	{Dir: ".local/bin", Variable: "UV_PYTHON_BIN_DIR", Spare: "uv-bin", SpareOnly: true},
	{Dir: ".cache/pypoetry", Variable: "POETRY_CACHE_DIR", Spare: "poetry"},
	{Dir: ".local/share/virtualenv"},
	{Dir: ".local/share/virtualenvs"},
	{Dir: ".local/share/hatch"},
	{Dir: ".conda"},

	{Dir: ".cargo", Variable: "CARGO_HOME", Spare: "cargo"},
	{Dir: ".rustup", Variable: "RUSTUP_HOME"},

	{Dir: ".m2"},
	{Dir: ".gradle", Variable: "GRADLE_USER_HOME", Spare: "gradle"},
	{Dir: ".ivy2"},
	{Dir: ".sbt"},

	{Dir: ".bundle", Variable: "BUNDLE_USER_HOME"},
	{Dir: ".bundle/cache", Variable: "BUNDLE_USER_CACHE", Spare: "bundler"},
	{Dir: ".gem", Variable: "GEM_HOME"},
	{Dir: ".local/share/gem"},
	{Dir: ".rbenv/versions"},

	{Dir: ".nuget"},
	{Dir: ".nuget/packages", Variable: "NUGET_PACKAGES", Spare: "nuget"},
	{Dir: ".local/share/NuGet"},
	{Dir: ".dotnet"},

	{Dir: ".config/chromium-headless", Browser: true},
	{Dir: ".config/google-chrome-headless", Browser: true},
	{Dir: ".config/google-chrome-for-testing-headless", Browser: true},
	{Dir: ".config/chromium/Crash Reports", Browser: true},
	{Dir: ".config/google-chrome/Crash Reports", Browser: true},
	{Dir: ".config/google-chrome-for-testing/Crash Reports", Browser: true},

	{Dir: ".composer", Variable: "COMPOSER_HOME"},
	{Dir: ".pub-cache", Variable: "PUB_CACHE", Spare: "pub"},
	{Dir: ".hex", Variable: "HEX_HOME"},
	{Dir: ".cabal", Variable: "CABAL_DIR"},
	{Dir: ".stack", Variable: "STACK_ROOT"},
}

// parents are where a tool that is new to the user makes a directory for its state.
var parents = []string{".config", ".local/share", ".local/state"}

var xdgVariables = []struct{ dir, variable string }{
	{".cache", "XDG_CACHE_HOME"}, {".config", "XDG_CONFIG_HOME"}, {".local/share", "XDG_DATA_HOME"}, {".local/state", "XDG_STATE_HOME"},
}

// A Locator finds the stores, for one environment.
type Locator struct {
	home string
	env  profile.Environ
	// moved are the XDG directories that are not in their usual places, by those.
	moved map[string]string
	// configs are the files that have been read, by their names in [Stores].
	configs map[string]string
}

// NewLocator returns a Locator for the environment outside the sandbox.
func NewLocator(places profile.Places, env profile.Environ) Locator {
	l := Locator{places.Home, env, map[string]string{}, map[string]string{}}
	for _, xdg := range xdgVariables {
		if dir := env.Get(xdg.variable); filepath.IsAbs(dir) {
			l.moved[xdg.dir] = dir
		}
	}
	return l
}

func (l Locator) inHome(rel string) string {
	for usual, dir := range l.moved {
		if fspath.Within(rel, usual) {
			return filepath.Join(dir, rel[len(usual):])
		}
	}
	return filepath.Join(l.home, rel)
}

// Find returns where a store is: where the user has put it, or else in its usual place.
func (l Locator) Find(s Store) string {
	var moved string
	if s.Variable != "" {
		// npm takes either case, and GOPATH is a list.
		moved, _, _ = strings.Cut(cmp.Or(l.env.Get(s.Variable), l.env.Get(strings.ToUpper(s.Variable))), ":")
	}
	if moved = fspath.ExpandHome(cmp.Or(moved, l.setting(s)), l.home); filepath.IsAbs(moved) {
		return filepath.Clean(moved)
	} else if s.Variable == "GOMODCACHE" { // which follows GOPATH
		return filepath.Join(l.Find(StoreMovedBy("GOPATH")), "pkg", "mod")
	}
	return l.inHome(s.Dir)
}

// setting reads the line that all those formats have in common: the key, then "=", ":" or a space, then the value.
func (l Locator) setting(s Store) (value string) {
	if s.Config == "" {
		return ""
	}
	content, ok := l.configs[s.Config]
	if !ok {
		data, _ := git.ReadFile(l.inHome(s.Config)) // most are absent
		content = strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r", "\n")
		l.configs[s.Config] = content
	}
	for line := range strings.Lines(content) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), s.Key)
		if given := strings.TrimLeft(rest, "=: \t"); ok && given != rest {
			value, _, _ = strings.Cut(given, " #")
			value = os.Expand(strings.Trim(value, "\"' \t"), l.env.Get)
		}
	}
	return value
}

// StoreMovedBy returns the row of [Stores] that has the variable.
func StoreMovedBy(variable string) Store {
	return Stores[slices.IndexFunc(Stores, func(s Store) bool { return s.Variable == variable })]
}
