// Package environ builds the command's environment.
package environ

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/profile"
)

// WithoutSecrets returns env less the variables that an entry denies or masks. It is for a command
// that gets no new sandbox, and so no proxy that could stand in for what the defaults withhold.
func WithoutSecrets(env profile.Environ, policy *profile.Policy) profile.Environ {
	var names []string
	for _, r := range policy.Credentials.DenyEnv {
		names = append(names, r.Text)
	}
	for _, m := range policy.Credentials.MaskEnv {
		names = append(names, m.Text)
	}
	return env.Without(names...)
}

// IsOwn reports whether the sandbox needs a value of its own for a variable, so that the user's cannot be let through.
func IsOwn(name string) bool {
	return slices.Contains(bothCases("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "GRPC_PROXY", "FTP_PROXY", "NO_PROXY"), name) ||
		slices.Contains([]string{"SBX", "SANDBOX_RUNTIME", "TMPDIR", "TMP", "TEMP", "TMUX_TMPDIR", "TMUX"}, name)
}

// Proxies are the ways to the proxy, as the command sees them.
type Proxies struct {
	HTTP, SOCKS *url.URL
	// OwnSOCKS is set if SOCKS is the user's own proxy.
	OwnSOCKS bool
}

// For returns the environment inside the sandbox, given the one outside.
func For(policy *profile.Policy, outside profile.Environ, proxies Proxies) profile.Environ {
	return ToolsFor(policy, outside).For(policy, outside, proxies)
}

func passed(outside profile.Environ, policy *profile.Policy) profile.Environ {
	var env profile.Environ
	var counted []string
	for _, pair := range outside {
		name, value, _ := strings.Cut(pair, "=")
		if d := policy.CheckVariable(name, value); d.Allowed() {
			env = append(env, pair)
		} else if n, ok := gitConfigNumber(name); ok && d.Rule.Key == profile.SecretVariable {
			counted = append(counted, n)
		}
	}
	for _, n := range counted { // git stops if one that GIT_CONFIG_COUNT counts is missing
		env = env.With("sbx.withheld", "GIT_CONFIG_KEY_"+n, "GIT_CONFIG_VALUE_"+n)
	}
	return env
}

func gitConfigNumber(name string) (n string, ok bool) {
	if n, ok = strings.CutPrefix(name, "GIT_CONFIG_KEY_"); ok {
		return n, true
	}
	return strings.CutPrefix(name, "GIT_CONFIG_VALUE_")
}

// Tools are the changes that tell tools where they can write. Working them out takes many looks at the file system.
type Tools struct{ removed, added profile.Environ }

// ToolsFor returns changes that also serve for any environment that [profile.Environ.Agrees] with outside.
func ToolsFor(policy *profile.Policy, outside profile.Environ) Tools {
	if policy.Files.Disabled {
		return Tools{}
	}
	before := passed(outside, policy)
	after := withCaches(withTemp(before, policy), policy)
	return Tools{without(before, after), without(after, before)}
}

func without(env, pairs profile.Environ) profile.Environ {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return slices.Contains(pairs, pair) })
}

// For is the function of that name, with the Tools worked out beforehand.
func (t Tools) For(policy *profile.Policy, outside profile.Environ, proxies Proxies) profile.Environ {
	env := append(without(passed(outside, policy), t.removed), t.added...)
	// ALL_PROXY is HTTP too: httpx and gRPC fail on a SOCKS one.
	env = env.With(proxies.HTTP.String(), bothCases("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "GRPC_PROXY")...)
	env = env.With(proxies.SOCKS.String(), bothCases("FTP_PROXY")...)
	if proxies.OwnSOCKS {
		env = env.With(proxies.SOCKS.String(), bothCases("ALL_PROXY")...)
	}
	env = env.With("localhost,127.0.0.1,::1", bothCases("NO_PROXY")...)
	env = env.With("1", "SBX", "SANDBOX_RUNTIME")
	// npm would ask the registry for a newer npm, which cannot be installed inside, and nothing tells that from a download.
	env = env.With(cmp.Or(env.Get("npm_config_update_notifier"), "false"), "npm_config_update_notifier")
	if os.Getuid() == 0 { // root cannot give files away inside
		env = env.With(strings.TrimSpace("--no-same-owner "+env.Get("TAR_OPTIONS")), "TAR_OPTIONS")
	}
	if pwd, ok := env.Lookup("PWD"); ok && fspath.RealPath(pwd) != policy.Places.Dir {
		env = env.With(policy.Places.Dir, "PWD")
	}
	for _, dir := range policy.Isolation.SafeDirectories {
		env = WithGitConfig(env, "safe.directory", dir)
	}
	return env
}

func bothCases(names ...string) []string {
	for _, name := range names {
		names = append(names, strings.ToLower(name))
	}
	return names
}

func withTemp(env profile.Environ, policy *profile.Policy) profile.Environ {
	dir := policy.Places.Temp
	env = env.With(dir, "TMPDIR", "TMP", "TEMP", "TMUX_TMPDIR").Without("TMUX")
	if users := env.Get("XDG_RUNTIME_DIR"); !filepath.IsAbs(users) || !policy.CheckWrite(users).Allowed() || policy.Files.Rules.Layered(users) {
		env = env.With(filepath.Join(dir, runtimeDir), "XDG_RUNTIME_DIR")
	}
	if runtime.GOOS == "linux" && policy.Files.Rules.Access("/tmp") == rules.Writable {
		return env
	}
	// These two ignore $TMPDIR.
	return WithJavaOptions(env.With(dir+"/zsh", "TMPPREFIX"), "-Djava.io.tmpdir="+dir)
}

// WithJavaOptions adds options for every JVM, ahead of the user's own so that those win.
func WithJavaOptions(env profile.Environ, options ...string) profile.Environ {
	options = slices.Clone(options)
	for i, option := range options {
		if strings.ContainsAny(option, " \t\n'\"") {
			options[i] = `"` + strings.ReplaceAll(option, `"`, `"'"'"`) + `"`
		}
	}
	return env.With(strings.TrimSpace(strings.Join(options, " ")+" "+env.Get("JAVA_TOOL_OPTIONS")), "JAVA_TOOL_OPTIONS")
}

// WithTrust points tools at a bundle of certificates, and the JVM at the same in its own format.
func WithTrust(env profile.Environ, bundle, javaStore string) profile.Environ {
	return WithJavaOptions(env.With(bundle, profile.TrustVariables...), "-Djavax.net.ssl.trustStore="+javaStore)
}

// WithGitConfig adds one variable to git's configuration.
func WithGitConfig(env profile.Environ, key, value string) profile.Environ {
	count, _ := strconv.Atoi(env.Get("GIT_CONFIG_COUNT")) // 0 if unset
	n := strconv.Itoa(count)
	return env.With(key, "GIT_CONFIG_KEY_"+n).With(value, "GIT_CONFIG_VALUE_"+n).With(strconv.Itoa(count+1), "GIT_CONFIG_COUNT")
}

// WithoutRedirect adds what points ssh, the JVM, Yarn and Node at the proxy, for
// where their connections cannot be redirected to it.
func WithoutRedirect(env profile.Environ, proxies Proxies) profile.Environ {
	if self, err := os.Executable(); err == nil && env.Get("GIT_SSH") == "" {
		helper := strings.ReplaceAll(text.Quote(self), "%", "%%") + " " + string(backend.RoleConnect) + " '%h' %p"
		env = env.With(cmp.Or(env.Get("GIT_SSH_COMMAND"), "ssh")+" -o ControlPath=none -o "+text.Quote("ProxyCommand="+helper), "GIT_SSH_COMMAND")
	}
	var java []string
	for _, scheme := range []string{"http", "https"} {
		java = append(java, "-D"+scheme+".proxyHost="+proxies.HTTP.Hostname(), "-D"+scheme+".proxyPort="+proxies.HTTP.Port())
	}
	if proxies.HTTP.User != nil {
		env = WithGitConfig(env, "http.proxyAuthMethod", "basic") // git would first try without the token
	}
	// Yarn 2 and later read no usual variable. They have no NO_PROXY either, so plain HTTP is left for a registry inside.
	env = env.With(proxies.HTTP.String(), "YARN_HTTPS_PROXY")
	return WithJavaOptions(env, java...).With("1", "NODE_USE_ENV_PROXY").With(strings.TrimPrefix(proxies.HTTP.String(), "http://"), "RSYNC_PROXY")
}

// LookPath searches the command's PATH, which it makes this process's own. It
// is for the process inside the sandbox that is about to start the command.
func LookPath(name string, env profile.Environ) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, ok := env.Lookup("PATH")
	if !ok {
		path = "/usr/local/bin:/usr/bin:/bin"
	}
	if err := os.Setenv("PATH", path); err != nil {
		return "", err
	}
	found, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrDot) {
		err = nil
	}
	return found, err
}
