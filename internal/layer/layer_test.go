package layer_test

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/layer"
	"sbx/profile"
)

func TestNamesLeadBackToTheirPaths(t *testing.T) {
	dir := layer.Dir{Path: "/layers", Home: "/home/u"}
	for _, path := range []string{"/tmp", "/var/tmp", "/home/u/.cache", "/home/u/.config/g++", "/home/u/a%2Bb/c d", "/home/u2/.cache", "/a+b/%25"} {
		if name := dir.Name(path); dir.PathOf(name) != path || filepath.Dir(dir.Of(path)) != dir.Path {
			t.Errorf("%s is named %q, which leads to %s", path, name, dir.PathOf(name))
		}
	}
}

func TestStoresAreFoundWhereTheUserHasPutThem(t *testing.T) {
	for _, c := range []struct{ variable, env, config, want string }{
		{"npm_config_cache", "", "", "~/.npm"},
		{"npm_config_cache", "NPM_CONFIG_CACHE=/upper", "cache=/file", "/upper"},
		{"npm_config_cache", "npm_config_cache=relative", "", "~/.npm"},
		{"npm_config_cache", "", "\ufeffcache = \"~/my cache/\"\r\n", "~/my cache"},
		{"npm_config_cache", "DATA=/data", "; cache=/no\ncache-min=9\ncache=/first\n\tcache=${DATA}/last", "/data/last"},
		{"YARN_CACHE_FOLDER", "", `cache-folder "/yarn"`, "/yarn"},
		{"YARN_GLOBAL_FOLDER", "", "globalFolder: '/berry' # moved\n", "/berry"},
		{"PIP_CACHE_DIR", "XDG_CACHE_HOME=/xdg", "[global]\n", "/xdg/pip"},
		{"GOMODCACHE", "GOPATH=/one:/two", "", "/one/pkg/mod"},
		{"GOMODCACHE", "", "GOPATH=/saved\n", "/saved/pkg/mod"},
	} {
		home, store := t.TempDir(), layer.StoreMovedBy(c.variable)
		config := filepath.Join(home, store.Config)
		if err := os.MkdirAll(filepath.Dir(config), 0o700); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(config, []byte(c.config), 0o600); err != nil {
			t.Fatal(err)
		}
		places := profile.Places{Home: home}
		if got := places.Tilde(layer.NewLocator(places, profile.Environ{c.env}).Find(store)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
