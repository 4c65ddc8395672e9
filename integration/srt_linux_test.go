package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// An srtCase is one settings file, which is run under srt and under sbx.
type srtCase struct {
	name string
	// network, filesystem and rest are the members of those objects and of the top level. The lists that srt requires are added.
	network, filesystem, rest string
	// Each probe is a shell command after a sign: "+" succeeds under both tools and "-" under neither, "<" only
	// under srt and ">" only under sbx. All succeed outside, but for those with "=", which is "+" otherwise.
	probes []string
	// kept has the case run in a kept sandbox too.
	kept bool
}

const allowBoth = `"allowedDomains": ["allowed.test", "other.test"], `

var srtCases = []srtCase{
	{name: "nothing listed", probes: []string{"+cat a ~/x ~/.aws/credentials", "-touch new", "-touch ~/new", "-get $HTTP", ">touch $TMPDIR/new"}},
	{
		name: "writes", filesystem: `"allowWrite": [".", "~/out", "~/x*"], "denyWrite": ["sub", "absent"], "default": "deny"`, rest: `"default": "deny"`,
		probes: []string{"+touch new ~/out/new", "-touch sub/new", "-mkdir absent", "-touch ~/new", "-touch .git/hooks/new", "-echo >>.git/config", ">touch ~/x"},
	},
	{
		name: "a hidden home", kept: true, filesystem: `"denyRead": ["~", "$ROOT/project", "sub/b"], "allowWrite": [".", "~/out"], "allowRead": ["~/.aws"]`,
		probes: []string{"+cat a ~/out/c ~/.aws/credentials", "+touch new ~/out/new", "-cat ~/x", "-grep . sub/b"},
	},
	{
		name: "globs", filesystem: `"denyRead": ["~/*", "**.pem", "a", "sub/?"], "allowRead": ["a"], "allowWrite": ["~/out"]`,
		probes: []string{"+cat ~/out/c a", "-grep . ~/x", "-grep . sub/k.pem", "-grep . sub/b"},
	},
	{
		name: "literal paths",
		filesystem: `"denyRead": [{"path": "sub/*", "literal": true}, "~/.aws"], "allowRead": [{"path": "~/.aws/*", "literal": true}],
			"allowWrite": [{"path": "sub", "literal": true}, {"path": "~/ou?", "literal": true}], "denyWrite": [{"path": "sub/[b]", "literal": true}]`,
		probes: []string{"-grep . 'sub/*'", "+grep . sub/b", "-cat ~/.aws/credentials", "+touch sub/b", "-touch 'sub/[b]'", "-touch ~/out/new"},
	},
	{
		name: "open writes", filesystem: `"default": "allow", "denyWrite": ["sub"], "denyRead": ["~/x"]`,
		probes: []string{"+touch new ~/new .git/hooks/new", "-touch sub/new", "-grep . ~/x"},
	},
	{name: "not disabled", filesystem: `"default": "allow", "disabled": false`, probes: []string{"+cat a", "-touch new"}},
	{name: "disabled", filesystem: `"disabled": true, "denyRead": ["a"]`, probes: []string{"+cat a", "+touch ~/new", "-get $HTTP"}},
	{
		name: "git", filesystem: `"allowWrite": ["."], "allowGitConfig": true`,
		rest:   `"git": {"safeDirectories": ["/safe"]}, "mandatoryDenySearchDepth": 5, "ignoreViolations": {"*": ["hooks"]}, "bwrapPath": "$BWRAP"`,
		probes: []string{"+git config core.editor true", "-touch .git/hooks/new", "=git config safe.directory | grep /safe", "-unshare -U true"},
	},
	{name: "namespaces and sockets", network: `"allowAllUnixSockets": true`, rest: `"allowNestedUserNamespaces": true`, probes: []string{"+unshare -U true", "+unix"}},
	{name: "a weaker sandbox", rest: `"enableWeakerNestedSandbox": true`, probes: []string{"+cat a", "-touch new", "-unix"}},
	{
		name: "keys of macOS", network: `"allowUnixSockets": ["$ROOT/sock"], "allowLocalPorts": [$LOCAL]`,
		probes: []string{">unix", ">get --noproxy '*' http://127.0.0.1:$LOCAL"},
	},
	{
		name: "hosts",
		network: `"allowedDomains": ["*.allowed.test", "other.test", "private.test", "allowed.test:1"], "deniedDomains": ["other.test"], "default": "deny",
			"deniedDomainReasons": {"other.test": "not there"}, "deniedResolvedAddresses": ["10.0.0.0/8"], "strictAllowlist": true`,
		probes: []string{"+get http://sub.${HTTP#http://}", "-get $HTTP", "-get $OTHER", "-get $PRIVATE"},
	},
	{
		name: "grants",
		network: `"allowedDomains": ["allowed.test"], "tlsTerminate": {}, "allowRead": ["allowed.test/docs", {"path": ["allowed.test/v?/*.json", "other.test"]}],
			"allowWrite": ["allowed.test/api/**", "sub.allowed.test", {"path": "allowed.test/docs/if", "when": {"any": 1}}]`,
		probes: []string{
			"+get $HTTPS/docs/a", "+get $HTTP/DOCS", "-post $HTTPS/docs/a", "-get $HTTPS/docs2", "-get $HTTPS/docs/if", "+post $HTTPS/api/a/b", "+get $HTTPS/api",
			"+get $HTTPS/v1/a.json", "-get $HTTPS/v1/a/b.json", "-get $HTTPS/v1/a.json/b", "+get $OTHER/a", "-post $OTHER/a", "+post http://sub.${HTTP#http://}",
			"-get $HTTPS/docs -H 'X-HTTP-Method-Override: POST'", "-get $HTTPS/docs -H 'X_HTTP_Method: POST'", "-get --path-as-is $HTTPS/docs/../a",
		},
	},
	{
		name: "restrictions",
		network: allowBoth + `"tlsTerminate": {}, "denyRead": ["allowed.test/admin", "allow*.test/a/*/key", {"path": "allowed.test/if", "when": 1, "reason": "no"}],
			"denyWrite": [{"path": "allowed.test/**/git-receive-pack", "unless": ["allowed.test/mine", {"path": "allowed.test/ours/*/git-receive-pack"}, {"when": 1, "path": "other.test"}]}],
			"askRead": ["allowed.test/ask"], "askWrite": [{"path": "other.test", "yesLasts": "request"}]`,
		probes: []string{
			"+post $HTTPS/open", "-get $HTTPS/admin/a", "-get $HTTP/Admin.json", "-post $HTTPS/%61dmin", "+get $HTTPS/administer", "-get $HTTPS/a/b/c/key", "+get $HTTPS/a/key",
			"-get $HTTPS/if", "-post $HTTPS/git-receive-pack", "-post $HTTPS/x/y/git-receive-pack", "+get $HTTPS/x/git-receive-pack",
			"-get $HTTPS/ask", "+get $OTHER", "-post $OTHER", "+post $HTTPS/mine/a/git-receive-pack", "+post $HTTPS/ours/a/git-receive-pack", "<post $HTTPS/a\\;b",
		},
	},
	{
		name: "exceptions", kept: true,
		network: allowBoth + `"tlsTerminate": {}, "askWrite": [{"path": "*", "unless": ["allowed.test/mine", {"path": ["allowed.test/ours/*"]}]}], "denyRead": ["other.test"]`,
		probes:  []string{"+get $HTTP/a", "-post $HTTP/a", "+post $HTTP/mine/a/b", "-post $HTTP/ours/a/b", "-get $OTHER", "+get $HTTPS/a", "-post $HTTPS/a"},
	},
	{
		name: "no tunnels", network: allowBoth + `"refuseOpaqueTunnels": true, "tlsTerminate": {"excludeDomains": ["other.test"]}`,
		probes: []string{"+get $HTTPS", "+get $HTTP", "-get $OTHER", "-tunnel"},
	},
	{
		name: "tunnels", network: allowBoth + `"refuseOpaqueTunnels": false`,
		probes: []string{"+tunnel", "+get -i $HTTP | grep -i set-cookie", "+get $HTTPS -H 'Host: other.test'"},
	},
	{
		name: "headers", kept: true, network: allowBoth + `"stripResponseHeaders": ["Set-Cookie", "x_secret.id"], "tlsTerminate": {"excludeDomains": ["other.test"]}`,
		probes: []string{
			"+get -i $HTTPS | grep -i x-kept", "-get -i $HTTPS | grep -i set-cookie", "-get -i $HTTP | grep -i x-secret-id", "+tunnel",
			"+get -i $OTHER | grep -i set-cookie", "+get $PLAIN_OTHER", "-get -i $PLAIN_OTHER | grep -i set-cookie",
		},
	},
	{
		name: "matching hosts", network: allowBoth + `"requireHostMatch": true, "tlsTerminate": {"maxTunnels": 1, "handshakeTimeoutMs": 5000}`,
		probes: []string{"+get $HTTPS", "-get $HTTPS -H 'Host: other.test'", "-get $HTTP -H 'Host: other.test'", "-get -Z --parallel-immediate --fail-early --http1.1 $HTTPS/pair $HTTPS/pair"},
	},
	{
		name: "secrets", network: `"allowedDomains": ["allowed.test"], "allowWrite": ["other.test"], "tlsTerminate": {"extraCaCertPaths": ["~/ca.pem"]}`,
		rest: `"credentials": {"files": [{"path": "a", "mode": "deny"}, {"path": "~/.aws/credentials", "mode": "mask", "extract": "key=(\\S+)", "onExtractNoMatch": "error",
			"maskDuplicates": true, "injectHosts": ["allowed.test"]}], "envVars": [{"name": "GONE", "mode": "deny"}, {"name": "TOKEN", "mode": "mask"}]}`,
		probes: []string{
			"-grep . a", `-test -n "$GONE"`, "-echo $TOKEN | grep real-", "-grep real- ~/.aws/credentials", `+get $HTTPS/real -H "Token: $TOKEN"`,
			`+get $HTTPS/real -H "Token: $(cut -d= -f2 ~/.aws/credentials)"`, `-get $OTHER/real -H "Token: $TOKEN"`, `-get $HTTP/real -H "Token: $TOKEN"`,
		},
	},
	{
		name: "plain secrets", network: `"allowedDomains": ["allowed.test"]`,
		rest:   `"credentials": {"allowPlaintextInject": true, "envVars": [{"name": "TOKEN", "mode": "mask", "extract": "^(real.*)", "onExtractNoMatch": "deny", "injectHosts": ["allowed.test"]}]}`,
		probes: []string{"-echo $TOKEN | grep real-", `+get $HTTP/real -H "Token: $TOKEN"`},
	},
	{
		name: "a parent proxy", network: allowBoth + `"parentProxy": {"http": "http://127.0.0.1:$LOCAL", "https": "http://127.0.0.1:$LOCAL", "noProxy": "other.test"}`,
		probes: []string{"=get $HTTP | grep parent", "+get $PLAIN_OTHER | grep origin", "-get $PRIVATE"},
	},
	{name: "one's own proxy", network: `"httpProxyPort": $LOCAL`, probes: []string{"=get $HTTP | grep parent"}},
}

// srtKeysElsewhere are the keys of srt's that no case has, with all beneath them.
var srtKeysElsewhere = slices.Concat(
	// These are for srt's helpers, its library's callbacks, macOS or Windows. TestSRTKeysThatChangeNothing has them.
	strings.Fields(`ripgrep socatPath seccomp javaAgentJarPath windows allowPty allowAppleEvents enableWeakerNetworkIsolation network.allowLocalBinding
		network.allowMachLookup network.ruleCallbacks network.filterRequest network.allowPlaintextHeaderSet network.ambiguousRequestTarget`),
	// These need a server or a key of their own, and are tested with sbx alone.
	strings.Fields(`network.socksProxyPort network.mitmProxy network.tlsTerminate.caCertPath network.tlsTerminate.caKeyPath credentials.awsPairs credentials.sigv4
		credentials.files.decode credentials.files.maskClaims credentials.envVars.decode credentials.envVars.maskClaims`),
)

func srtPackage(t *testing.T) string {
	t.Helper()
	need(t, "node", "socat", "rg", "curl")
	dir := filepath.Join(os.Getenv("SBX_TEST_NODE_MODULES"), "@anthropic-ai", "sandbox-runtime", "dist")
	if _, err := os.Stat(dir); err != nil {
		skip(t, "$SBX_TEST_NODE_MODULES lacks @anthropic-ai/sandbox-runtime")
	}
	return dir
}

// file returns the case's settings.
func (c srtCase) file() string {
	object := func(members string, required ...string) string {
		for _, key := range required {
			if !strings.Contains(members, `"`+key+`"`) {
				members = fmt.Sprintf(`%q: [], %s`, key, members)
			}
		}
		return "{" + strings.TrimSuffix(members, ", ") + "}"
	}
	return object(fmt.Sprintf(`"network": %s, "filesystem": %s, %s`,
		object(c.network, "allowedDomains", "deniedDomains"), object(c.filesystem, "denyRead", "allowWrite", "denyWrite"), c.rest))
}

// srtWorld has the files and servers that the probes use.
func srtWorld(t *testing.T) *world {
	w := newWorld(t)
	for _, name := range []string{"a", "sub/b", "sub/*", "sub/[b]", "sub/k.pem", "~/x", "~/out/c"} {
		w.write(name, "text\n")
	}
	w.write("~/.aws/credentials", "key=real-secret-of-the-file\n")
	pair := make(chan bool)
	origin := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.URL.Path == "/real" && !strings.HasPrefix(r.Header.Get("Token"), "real-"):
			http.Error(w, "not the secret", http.StatusUnauthorized)
			return
		case r.URL.Path == "/pair": // it answers once two are open together
			select {
			case pair <- true:
			case <-pair:
			case <-r.Context().Done():
			}
		}
		for _, name := range []string{"Set-Cookie", "X-Secret-Id", "X-Kept"} {
			w.Header().Set(name, "a=b")
		}
		fmt.Fprintln(w, "origin")
	})
	parent := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "parent") })
	socket, err := net.Listen("unix", filepath.Join(w.root, "sock"))
	must(t, err)
	server := &http.Server{Handler: origin}
	go server.Serve(socket) //nolint:errcheck // it ends with the test
	t.Cleanup(func() { server.Close() })
	raw := serveTCP(t, "allowed.test", func(conn net.Conn) {
		if _, err := io.ReadFull(conn, make([]byte, len("SSH-2.0\n"))); err == nil {
			fmt.Fprintln(conn, "SSH-2.0")
		}
	})
	secure, other := w.serveHTTPS("allowed.test", origin), w.serveHTTPS("other.test", origin)
	w.env = append(w.env, "ROOT="+w.root, "HTTP="+serveHTTP(t, "allowed.test", origin).url, "HTTPS="+secure.url, "OTHER="+other.url, "RAW="+raw,
		"PLAIN_OTHER="+serveHTTP(t, "other.test", origin).url, "PRIVATE="+serveHTTP(t, "private.test", origin).url, "LOCAL="+serveHTTP(t, "127.0.0.1", parent).port,
		"BWRAP="+strings.TrimSpace(w.sh("command -v bwrap").stdout), "GONE=1", "TOKEN=real-secret-of-the-variable")
	return w
}

const probeFunctions = `get() { curl -fsS -m 20 "$@"; }; post() { get -d x "$@"; }; unix() { get --noproxy '*' --unix-socket $ROOT/sock http://x/; }
tunnel() { echo SSH-2.0 | get -p telnet://allowed.test:$RAW ${HTTP_PROXY:+-x $HTTP_PROXY} | grep SSH; }
`

func TestSameFilesUnderSRT(t *testing.T) {
	t.Parallel()
	srt := filepath.Join(srtPackage(t), "cli.js")
	for _, c := range srtCases {
		script := probeFunctions
		for i, probe := range c.probes {
			script += fmt.Sprintf("if (%s) >&2; then echo ok%d.; fi\n", probe[1:], i)
		}
		for tool, succeed := range map[string]string{"outside": "+-<>", "srt": "+=<", "sbx": "+=>", "kept": "+=>"} {
			// srt is slow, and the ordinary user's pass shows what it does.
			if tool == "kept" && !c.kept || os.Getuid() == 0 && (tool == "srt" || tool == "outside") {
				continue
			}
			t.Run(c.name+"/"+tool, func(t *testing.T) {
				w := srtWorld(t).stopKeptAtEnd()
				file := w.write("../srt.json", os.Expand(c.file(), func(name string) string {
					return w.env[slices.IndexFunc(w.env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })][len(name)+1:]
				}))
				args := map[string][]string{
					"outside": {"sh"}, "srt": {"node", srt, "--settings", file, "--", "sh"},
					"sbx": {sbxPath, "run", "--settings", file, "--", "sh"}, "kept": slices.Concat([]string{sbxPath, "run"}, keep, []string{"--settings", file, "--", "sh"}),
				}[tool]
				r := w.exec(w.command(args[0], append(args[1:], "-c", script)...)).ok().lacks("unknown key")
				for i, probe := range c.probes {
					want := strings.Contains(succeed, probe[:1])
					if probe == ">unix" && tool == "sbx" {
						want = host.sockets
					}
					if strings.Contains(r.stdout, fmt.Sprintf("ok%d.", i)) != want {
						t.Errorf("%s: success should be %t", probe, want)
					}
				}
				if t.Failed() {
					t.Log(r.stderr)
				}
			})
		}
	}
}

// A later srt with a further key fails this test, which is the sign to teach it to sbx.
func TestEveryKeyOfSRTHasACase(t *testing.T) {
	t.Parallel()
	const listKeys = `const {SandboxRuntimeConfigSchema} = await import(process.argv[1])
		const visit = ({_def: d}, at) => {
			for (const [key, value] of Object.entries(d.shape?.() ?? {})) { console.log(at + key); visit(value, at + key + ".") }
			for (const inner of [d.innerType, d.schema, d.type, ...d.options ?? []]) if (inner?._def) visit(inner, at)
		}
		visit(SandboxRuntimeConfigSchema, "")`
	w := newWorld(t)
	keys := strings.Fields(w.exec(w.command("node", "--input-type=module", "-e", listKeys, srtPackage(t)+"/sandbox/sandbox-config.js")).ok().out("network.askWrite.unless.path").stdout)
	tried := map[string]bool{}
	var visit func(value any, at string)
	visit = func(value any, at string) {
		items, _ := value.([]any)
		for _, item := range items {
			visit(item, at)
		}
		members, _ := value.(fields)
		for key, member := range members {
			tried[sameShape(at+key)] = true
			visit(member, at+key+".")
		}
	}
	for _, c := range srtCases {
		var file any
		must(t, json.Unmarshal([]byte(strings.ReplaceAll(c.file(), "$LOCAL", "1")), &file))
		visit(file, "")
	}
	for _, key := range keys {
		if !tried[sameShape(key)] && !slices.ContainsFunc(srtKeysElsewhere, func(other string) bool { return strings.HasPrefix(key+".", other+".") }) {
			t.Errorf("no case has %s", key)
		}
	}
}

// sameShape has one name for a field of the entries that several of the network's lists share.
func sameShape(key string) string {
	return strings.NewReplacer(
		"network.askRead.", "restriction.", "network.askWrite.", "restriction.", "network.denyRead.", "restriction.", "network.denyWrite.", "restriction.",
		"network.allowRead.", "grant.", "network.allowWrite.", "grant.",
	).Replace(key)
}

func TestSRTKeysThatChangeNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	file := srtCase{
		network: `"allowLocalBinding": true, "allowMachLookup": ["a.*"], "ruleCallbacks": {}, "allowPlaintextHeaderSet": true, "ambiguousRequestTarget": "asSpelled"`,
		rest: `"ripgrep": {"command": "rg"}, "socatPath": "` + strings.TrimSpace(w.sh("command -v socat").stdout) + `", "seccomp": {}, "javaAgentJarPath": "/none.jar",
			"windows": {"backend": "mxc"}, "allowPty": true, "allowAppleEvents": true, "enableWeakerNetworkIsolation": true`,
	}.file()
	const code = "ls; ! touch new 2>/dev/null"
	w.exec(w.command("node", srtPackage(t)+"/cli.js", "--settings", w.write("../srt.json", file), "-c", code)).ok()
	w.run(code, "--settings", "../srt.json").ok().lacks("srt.json")
}

func TestSRTRestrictionsThatCannotHoldRefuseTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for why, c := range map[string]srtCase{
		"your own proxy":         {network: `"httpProxyPort": 1, "askWrite": ["*"]`},
		`unknown key "method"`:   {network: `"denyRead": [{"path": "a.test", "method": "PUT"}]`},
		"leave out the scheme":   {network: `"denyRead": ["https://a.test/x"]`},
		"as a member":            {filesystem: `"denyRead": ["[!a]"]`},
		"only on macOS":          {network: `"default": "deny"`, rest: `"default": "allow"`},
		`"injectHosts" in cred`:  {rest: `"credentials": {"injectHosts": ["a.test"]}`},
		`"default" must be one `: {network: `"default": "allow"`},
	} {
		w.run("echo ran", "--settings", c.file()).exit(125).says(why).lacks("ran\n")
	}
	w.run("echo ran", "--settings", `{"sandbox": {"network": {"askWrite": ["*"]}}}`).exit(125).says("only from an srt file")
	w.run("echo ran", "--settings", srtCase{network: `"askWrite": ["*"]`}.file()).quiet().out("ran")
}

func TestSRTLeavesOtherFilesDeniesWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/work/a", "text")
	file := srtCase{filesystem: `"denyRead": ["~"], "allowWrite": ["~/work"]`}.file()
	w.run("cat ~/work/a", "--settings", file).quiet().out("text")
	w.write("~/.claude/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["~"]}}}`)
	w.run("cat ~/work/a", "--settings", file).fails().lacks("text")
}

// The host's own /tmp/claude is left alone: both tools run with another /tmp.
func TestSRTTemporaryDirectory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	file := w.write("../srt.json", srtCase{}.file())
	w.write("../claude/seed", "")
	for name, tool := range map[string][]string{"srt": {"node", srtPackage(t) + "/cli.js"}, "sbx": {sbxPath, "run"}} {
		mounts := []string{"--dev-bind", "/", "/", "--tmpfs", "/tmp", "--bind", scratch, scratch, "--bind", w.path("../claude"), "/tmp/claude"}
		if modules := os.Getenv("SBX_TEST_NODE_MODULES"); strings.HasPrefix(modules, "/tmp/") {
			mounts = append(mounts, "--ro-bind", modules, modules)
		}
		w.exec(w.command("bwrap", slices.Concat(mounts, tool, []string{"--settings", file, "--", "touch", "/tmp/claude/" + name})...)).ok()
	}
	if got := w.list("../claude"); got != "sbx seed srt" {
		t.Errorf("it holds %s", got)
	}
}
