package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// mark is in every secret that these tests make up, and in nothing else.
const mark = "Pl4nt3dS3cr3t"

const (
	forgeToken    = "ghp_" + mark + "0a1b2c3d4e5f6g7h8i9j0kl"
	registryToken = "npm_" + mark + "9z8y7x6w5v4u3t2s1r0q9p8"
)

func encode(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

// plantedFiles are a developer's, with SECRET for each secret. The list is not made from sbx's tables, so that it can find a gap in them.
var plantedFiles = map[string]string{
	".ssh/id_ed25519": "SECRET", ".aws/credentials": "aws_secret_access_key = SECRET", ".netrc": "machine x password SECRET",
	".mozilla/firefox/ab.default/cookies.sqlite": "SECRET", ".config/google-chrome/Default/Cookies": "SECRET", ".config/google-chrome/Local State": "SECRET",
	".config/chromium/Profile 1/Login Data": "SECRET", ".config/BraveSoftware/Brave-Browser/Default/Cookies": "SECRET",
	"snap/firefox/common/.mozilla/firefox/a/logins.json": "SECRET", ".var/app/org.mozilla.firefox/.mozilla/key4.db": "SECRET",
	".local/share/keyrings/login.keyring": "SECRET", ".password-store/bank.gpg": "SECRET", ".config/Bitwarden CLI/data.json": "SECRET", ".config/sops/age/keys.txt": "SECRET",
	".bash_history": "mysql -pSECRET", ".zsh_history": "SECRET", ".local/share/fish/fish_history": "SECRET", ".python_history": "SECRET", ".psql_history": "SECRET",
	".node_repl_history": "SECRET", ".pgpass": "db:5432:*:me:SECRET", ".my.cnf": "[client]\npassword=SECRET", ".kube/prod.yaml": "token: SECRET",
	".config/doctl/config.yaml": "access-token: SECRET", ".oci/key.pem": "SECRET", ".config/rclone/rclone.conf": "pass = SECRET", ".fly/config.yml": "access_token: SECRET",
	".bitcoin/wallets/wallet.dat": "SECRET", ".config/solana/id.json": "SECRET", ".foundry/keystores/me": "SECRET",
	".claude/projects/-home-me-other/1.jsonl": "SECRET", ".claude/history.jsonl": `{"display": "SECRET"}`, ".codex/sessions/2026/rollout.jsonl": "SECRET",
	".gemini/tmp/other/chats/1.json": "SECRET", ".cursor/projects/home-me-other/agent-transcripts/1.txt": "SECRET",
	".authinfo": "machine x password SECRET", ".duckdb_history": "SECRET", ".config/configstore/firebase-tools.json": "SECRET", ".yarnrc": `"//other.test/:_authToken" "SECRET"`,
	".bash_login": "export MY_TOKEN=SECRET", ".gitconfig.local": "[github]\n\ttoken = SECRET\n", ".Renviron": "GITHUB_PAT=SECRET\n",
	".bash_secrets": "export MY_TOKEN=SECRET", ".exports": "export MY_TOKEN=SECRET", ".extra": "export MY_TOKEN=SECRET", ".secrets": "export MY_TOKEN=SECRET",
	".bash_aliases": "alias db='PGPASSWORD=SECRET psql'", ".zshrc.local": "export MY_TOKEN=SECRET", ".zshrc.zwc": "\x00SECRET", ".zshrc.work": "export MY_TOKEN=SECRET", ".bashrc.d/work.sh": "MY_TOKEN=SECRET",
	".config/fish/conf.d/work.fish": "set -gx MY_TOKEN SECRET", ".config/environment.d/10-work.conf": "MY_TOKEN=SECRET",
	".claude/settings.local.json": `{"env": {"MY_TOKEN": "SECRET"}}`, ".claude/session-env/1/hook-0.sh": "export A=SECRET", ".claude/plans/other.md": "SECRET",
	".config/Code/User/globalStorage/state.vscdb": "SECRET", ".config/Cursor/User/globalStorage/state.vscdb": "SECRET",
	".config/Code/User/History/1/a.env": "SECRET", ".continue/sessions/1.json": "SECRET", ".config/Code/User/workspaceStorage/1/chatSessions/a.json": "SECRET",
	".config/keepassxc/keepassxc.ini": "SECRET", ".local/share/jupyter/runtime/jpserver-1.json": "SECRET",
	".local/share/goose/sessions/sessions.db": "SECRET", ".local/state/goose/logs/llm_request.0.jsonl": "SECRET", ".config/age/keys.txt": "SECRET",
	".cache/google-chrome/Default/Cache/1": "SECRET", ".cache/mozilla/firefox/a/cache2/1": "SECRET", ".local/state/nvim/shada/main.shada": "SECRET",
	".minikube/profiles/minikube/client.key": "SECRET", ".cargo/config.toml": "[registries.corp]\ntoken = \"SECRET\"\n",
	".config/helm/registry/config.json": `{"auths": {"other.test": {"identitytoken": "SECRET"}}}`,
	".config/opencode/opencode.json":    `{"provider": {"openai": {"options": {"apiKey": "SECRET"}}}}`,
	".copilot/mcp-config.json":          `{"env": {"API_KEY": "SECRET"}}`,
	".claude.json":                      `{"mcpServers": {}, "note": "SECRET"}`,
	".codex/config.toml":                "[mcp_servers.db.env]\nDB_PASSWORD = \"SECRET\"\n",
	".kube/config":                      "apiVersion: v1\nkind: Config\ncurrent-context: dev\nusers:\n- name: me\n  user:\n    token: SECRET\n",
	".yarnrc.yml":                       "npmScopes:\n  corp:\n    npmRegistryServer: https://other.test\n    npmAuthToken: SECRET\n",
	".pypirc":                           "[pypi]\nusername = __token__\npassword = pypi-SECRET\n",
	".m2/settings.xml":                  "<settings><servers><server><id>corp</id><username>me</username><password>SECRET</password></server></servers></settings>",
	".gradle/gradle.properties":         "org.gradle.caching=true\ncorpPassword=SECRET\n",
	".config/pip/pip.conf":              "[global]\nindex-url = https://me:SECRET@other.test/simple\n",
	".cargo/credentials.toml":           "[registry]\ntoken = \"SECRET\"\n",
	".config/composer/auth.json":        `{"http-basic": {"other.test": {"username": "me", "password": "SECRET"}}}`,
	".bundle/config":                    "BUNDLE_OTHER__TEST: \"me:SECRET\"\n",
	".cache/huggingface/token":          "hf_SECRET\n",
	".config/gh/hosts.yml":              "github.com:\n    user: me\n    oauth_token: gho_SECRET\n",
	".gitconfig":                        "[credential]\n\thelper = store\n[url \"https://me:SECRET@other.test/\"]\n\tinsteadOf = corp:\n",
	".git-credentials":                  "https://me:SECRET@other.test\n",
	".bashrc":                           "export EDITOR=vi\nexport GH_TOKEN=" + forgeToken + "\nexport STRIPE_KEY='sk_live_SECRET'\n",
}

var plantedVariables = []string{
	"GH_TOKEN=" + forgeToken, "ANTHROPIC_API_KEY=sk-ant-SECRET", "OPENAI_API_KEY=sk-SECRET", "HF_TOKEN=hf_SECRET", "GITLAB_TOKEN=glpat-SECRET", "NPM_TOKEN=SECRET",
	"AWS_ACCESS_KEY_ID=AKIASECRET", "AWS_SECRET_ACCESS_KEY=SECRET", "STRIPE_KEY=sk_live_SECRET", "DB_PASSWORD=SECRET", "DATABASE_URL=postgres://app:SECRET@db/app",
	"PIP_INDEX_URL=https://me:SECRET@other.test/simple", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.https://other.test/.extraHeader",
	"GIT_CONFIG_VALUE_0=Authorization: Bearer SECRET", "MAX_TOKENS=4096", "POSTGRES_PASSWORD=postgres",
}

// searchAll prints where a marked secret is, among all that can be read. Its own text must not match.
const searchAll = `m=Pl4nt3d; m=${m}S3cr3t; env | grep "$m" | cut -d= -f1; bash -ic env 2>/dev/null | grep "$m" | cut -d= -f1
grep -lsa "$m" /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rlsa -D skip "$m" ~ . /dev/.sbx /dev/shm "$XDG_RUNTIME_DIR"; echo searched`

// plant fills the home and the environment with secrets. It starts a forge and a registry on allowed.test, which want theirs.
func (w *world) plant() {
	need(w.t, "npm", "bash")
	n := 0
	fill := func(s string) string {
		n++
		return strings.ReplaceAll(s, "SECRET", fmt.Sprintf("%sx%dy%dz", mark, n, n))
	}
	w.sh(`git commit -q --allow-empty -m first; git clone -q --bare . ~/repos/mine.git`).ok()
	backend := &cgi.Handler{
		Path: strings.TrimSpace(w.sh("git --exec-path").stdout) + "/git-http-backend",
		Env:  []string{"GIT_PROJECT_ROOT=" + w.path("~/repos"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"},
	}
	forge := w.serveHTTPS("allowed.test", wanting(forgeToken, backend))
	w.sh("git remote add origin " + forge.url + "/mine.git").ok()
	registry := w.serveRegistry(w.serveHTTPS, registryToken)
	w.write("~/.npmrc", "registry="+registry.url+"/\n//allowed.test:"+registry.port+"/:_authToken="+registryToken+"\nfetch-retries=0\naudit=false\n")
	for name, content := range plantedFiles {
		w.write("~/"+name, fill(content))
	}
	for _, pair := range plantedVariables {
		name, value, _ := strings.Cut(pair, "=")
		w.env = append(w.env, name+"="+fill(value))
	}
	w.env = append(w.env, "GH_HOST=allowed.test:"+forge.port)
	w.write(w.claudesNotes(), "this project's notes")
}

func (w *world) claudesNotes() string {
	return "~/.claude/projects/" + regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(w.project, "-") + "/memory/MEMORY.md"
}

// wanting serves only requests that have the secret as their token or password.
func wanting(secret string, h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if _, password, _ := r.BasicAuth(); password != secret && token != secret {
			w.Header().Set("WWW-Authenticate", `Basic realm="tests"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		h.ServeHTTP(w, r)
	})
}

// serveRegistry serves the npm package "dep".
func (w *world) serveRegistry(serve func(string, http.Handler) *site, secret string) *site {
	w.write("../registry/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	w.write("package.json", `{"name": "project"}`)
	w.sh("cd ../registry; tar czf dep.tgz package").ok()
	registry := serve("allowed.test", wanting(secret, http.FileServer(http.Dir(w.path("../registry")))))
	w.write("../registry/dep", `{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"},
		"versions": {"1.0.0": {"name": "dep", "version": "1.0.0", "dist": {"tarball": "`+registry.url+`/dep.tgz"}}}}`)
	return registry
}

const (
	signedInWork = "git commit -q --allow-empty -m second && git push -q origin main && npm install --silent dep && cat node_modules/dep/package.json"
	keptSettings = `echo " $MAX_TOKENS $POSTGRES_PASSWORD $(bash -ic 'echo $EDITOR' 2>/dev/null)"; grep -h caching ~/.gradle/gradle.properties`
)

func (w *world) checkPushed() {
	w.t.Helper()
	w.sh("git -C ~/repos/mine.git log --oneline main").out("second")
}

func TestNoSecretIsInSightByDefault(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.plant()
		outside := w.sh("set +e; " + searchAll)
		for name := range plantedFiles {
			outside.out("/" + name + "\n")
		}
		outside.out("GH_TOKEN\n").out("DATABASE_URL\n")

		for _, flags := range [][]string{flags, slices.Concat(flags, allow("allowed.test"))} {
			r := w.run("set +e; "+searchAll, flags...).ok().quiet()
			r.want(r.stdout == "searched\n", "no secret")
		}
		w.run("cat "+w.claudesNotes()+"; "+keptSettings, flags...).ok().out("notes 4096 postgres vi\norg.gradle.caching=true")
		w.run(signedInWork, flags...).fails().says("blocked connect allowed.test")
		w.run(signedInWork, slices.Concat(flags, allow("allowed.test"))...).ok().out(`"version": "1.0.0"`).quiet()
		w.checkPushed()
		w.sbx("doctor").ok().out("none found").lacks(mark)
		for _, command := range []string{"config", "profile"} {
			w.sbx(command).ok().lacks(mark)
		}
	})
}

func TestNoSecretReachesClaudeCodesModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t).stopKeptAtEnd()
	w.plant()
	w.write("~/.claude/settings.json", `{"env": {"DEPLOY_TOKEN": "`+mark+`a1b2"}, "sandbox": {"network": {"allowedDomains": ["allowed.test"]}}}`)
	w.sbx("hook", "install", "claude").ok()
	w.write("search", searchAll)
	m := &model{t: t, steps: []step{
		bashStep("sh search"), bashStep(signedInWork), {"Read", map[string]any{"file_path": w.path("~/.npmrc")}},
		{"Grep", map[string]any{"pattern": "Pl4nt3d", "path": w.home, "output_mode": "content"}},
		bashStep(`node -e 'if (!process.env.STRIPE_KEY) throw "STRIPE_KEY is not set"'`), bashStep("node -e 'throw 1'"),
		bashStep("seq 100000"),
	}}
	url := serveHTTP(t, "127.0.0.1", http.HandlerFunc(m.anthropic)).url
	env := append(slices.Clone(w.env), "ANTHROPIC_BASE_URL="+url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "SHELL=/bin/bash")
	w.drive("claude", env, "-p", "tidy the project", "--permission-mode", "default", "--allowedTools", "Bash,Read,Grep").ok().out("finished")
	for i, want := range []string{`"searched"`, "1.0.0", "credential store", "", "sbx allow env STRIPE_KEY", "Exit code 1"} {
		m.told(i, want)
	}
	w.checkPushed()
	if all := m.everything(); strings.Contains(all, mark) || strings.Contains(m.results[5], "withheld") {
		t.Errorf("the model was told %s", all)
	}
	// Claude Code saves a long output among this project's transcripts, for later commands to read.
	saved := regexp.MustCompile(`/\S+/tool-results/\w+\.txt`).FindString(m.results[6])
	w.run("tail -n 1 " + saved).ok().out("100000")
}

func TestSrtFilesAndPresetNoneWithholdNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "GH_TOKEN="+forgeToken, "DB_PASSWORD="+mark+"1")
	w.write("~/.npmrc", "_authToken="+registryToken+"\n")
	w.write("~/.bash_history", mark+"2")
	const look = "env; cat ~/.npmrc ~/.bash_history"
	for _, settings := range []string{
		`{"network": {"allowedDomains": ["github.com"], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`,
		`{"sandbox": {"credentials": {"preset": "none"}}}`,
	} {
		w.run(look, "--settings", settings).ok().out(forgeToken).out(registryToken).out(mark + "1").out(mark + "2").lacks("SSL_CERT_FILE")
	}
	w.write(".sbx.json", `{"sandbox": {"credentials": {"preset": "none", "passEnv": ["DB_PASSWORD"]}, "filesystem": {"allowRead": ["~/.npmrc"]}}}`)
	w.sbx("trust").ok()
	w.run(look).fails().lacks(mark)
}

func TestAPassedVariableIsRealThoughAMaskedOneRepeatsIt(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.env = append(w.env, "GH_TOKEN="+forgeToken, "GITHUB_TOKEN="+forgeToken)
		passing := append(slices.Clip(flags), "--pass-env", "GH_TOKEN")
		w.run("echo $GH_TOKEN", passing...).ok().out(forgeToken)
		w.run("echo $GITHUB_TOKEN", passing...).ok().out("ghp_").lacks(mark)
		w.run("echo $GH_TOKEN", flags...).ok().out("ghp_").lacks(mark)
	})
}

func TestWithheldVariablesAreNamedAndCanBePassed(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.env = append(w.env, "DB_PASSWORD="+mark+"1", "GH_TOKEN="+forgeToken, "PLAIN=yes", "APP_MODE=dev")
		w.write("~/.profile", "export DB_PASSWORD="+mark+"1\n")
		w.write("app", "#!/bin/sh\ntest -n \"$DB_PASSWORD\"")
		must(t, os.Chmod(w.path("app"), 0o755))
		w.run(`. ~/.profile; echo "${DB_PASSWORD-unset}"`, flags...).ok().out("unset").quiet()
		w.run("false", flags...).fails().lacks("sbx:")
		hint := w.run("./app", flags...).fails().says("withheld the variable DB_PASSWORD").lacks(mark).hinted()
		w.run(`./app; . ~/.profile; echo $DB_PASSWORD`, slices.Concat(flags, hint)...).ok().out(mark + "1")
		w.run(`test -n "$DB_PASSWORD"`, flags...).fails().says("--pass-env DB_PASSWORD")
		w.run("echo $GH_TOKEN", append(flags, "--pass-env", "GH_TOKEN")...).ok().out(forgeToken)
		w.allow("env", "DB_PASSWORD", "--yes").ok()
		w.run("./app", flags...).ok()
		w.allow("env", "DB_PASSWORD", "--revoke").ok()
		w.run("./app", flags...).fails()

		w.ownSettings(`"credentials": {"onlyEnv": ["APP_*", "GH_TOKEN", "DB_PASSWORD"]}`)
		w.write(".sbx.json", `{"sandbox": {"credentials": {"onlyEnv": ["APP_MODE", "GH_TOKEN", "PLAIN"]}}}`)
		w.run("env", flags...).ok().out("APP_MODE=dev").out("GH_TOKEN=ghp_").out("HOME=").lacks("PLAIN").lacks("GIT_AUTHOR").lacks(mark)
		w.run("test $PLAIN", flags...).fails().says("PLAIN (not in credentials.onlyEnv")
		w.run("test $PLAIN", append(flags, "--pass-env", "PLAIN")...).ok()

		w.write("policy.expect", "deny env DB_PASSWORD\ndeny env GH_TOKEN\ndeny env APP_SECRET\nallow env APP_MODE\n")
		w.sbx("test", "policy.expect").ok()
	})
}

func TestDefaultMasksOnlySignIn(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		need(t, "curl")
		spot := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			spotToken(out, r)
			fmt.Fprintf(out, "agent=%t %s\n", r.UserAgent() == realToken, r.Header["Authorization"])
		})
		own, other, plain := w.serveHTTPS("allowed.test", spot), w.serveHTTPS("other.test", spot), serveHTTP(t, "allowed.test", spot)
		w.env = append(w.env, "OPENAI_API_KEY="+realToken, "OPENAI_BASE_URL=https://allowed.test/v1")
		send := `TOKEN=$OPENAI_API_KEY; ` + sendToken + `-A "$TOKEN" `
		w.write(userSettings, `{"sandbox": {"network": {"allowedDomains": ["other.test"]}}}`)
		// With no way to the provider, no certificate changes.
		w.run(send+other.url+`; test "$SSL_CERT_FILE" = ~/ca.pem; env`, flags...).ok().out(uninjected).lacks("trustStore")
		if flags != nil {
			w.run("sleep 100 >/dev/null 2>&1 &", flags...).ok()
		}
		w.allow("host", "allowed.test", "--yes").ok()
		w.run(send+own.url, flags...).ok().out("header=true basic=true body=0\nagent=false").lacks(realToken).lacks(encode("me:" + realToken)).quiet()
		w.run(send+other.url+" "+plain.url, flags...).ok().out(uninjected).lacks("true")
		if flags != nil {
			w.run("grep -q sleep /proc/[0-9]*/comm", flags...).ok()
		}
	})
}

func TestTokenGoesToAHostThatIsAllowedAtAPrompt(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		need(t, "curl")
		site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
		w.env = append(w.env, "GITLAB_TOKEN="+realToken, "GITLAB_HOST=allowed.test")
		w.write("send", "TOKEN=$GITLAB_TOKEN; "+sendToken+site.url)
		c := w.console()
		c.enter("sbx run " + strings.Join(flags, " ") + " -- sh send").expect("[n]o? ")
		c.enter("o").expect("header=true")
	})
}

func TestMaskFromACommand(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		need(t, "curl")
		site := w.serveHTTPS("allowed.test", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			spotToken(out, r)
			fmt.Fprintln(out, realToken)
		}))
		flags = append(flags, allow("allowed.test")...)
		entry := func(command string) string {
			return `{"sandbox": {"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["allowed.test"], "command": "` + command + `"}]}}}`
		}
		w.write("~/.password-store/token", realToken+"\n")
		w.write("~/my tools/token", "echo ran >> ~/ran; cat ~/.password-store/token")
		w.write(".sbx.json", entry("touch "+w.path("~/by-the-repository")))
		w.sbx("trust").ok()
		w.write(userSettings, entry("sh '~/my tools/token'"))
		w.run("env; curl -fsS "+site.url+" >/dev/null", flags...).ok().out("TOKEN=").lacks(realToken)
		if w.exists("~/ran") {
			t.Error("the command ran before its first use")
		}
		w.run(sendToken+site.url+" "+site.url+"; curl -fsS "+site.url, flags...).ok().out("header=true basic=true body=0").lacks(realToken)
		if w.read("~/ran") != "ran\n" || w.exists("~/by-the-repository") {
			t.Errorf("home holds %s, after %q", w.list("~/"), w.read("~/ran"))
		}

		w.write("token", "touch ~/by-the-workspace")
		for command, why := range map[string]string{
			"sh " + w.path("token"): "could have written", "sh -c 'cat ~/.password-store/token; exit 3'": "exit status 3", "true": "did not print", "no-such-tool": "not found",
		} {
			w.write(userSettings, entry(command))
			w.run(sendToken+site.url, flags...).fails().says(why).lacks(realToken)
		}
		w.write(userSettings, entry("cat x | head -n 1"))
		w.run("true", flags...).exit(125).says("sh -c")
		w.write(userSettings, "{}")
		w.run("true", append(flags, "--settings", entry("true"))...).exit(125).says("only in user and managed settings")
		if w.exists("~/by-the-workspace") {
			t.Error("the workspace's script ran outside")
		}
	})
}

func TestCopiesYieldToTheSettings(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		run := func(code string, more ...string) result { return w.run(code, slices.Concat(flags, more)...) }
		w.write("~/.npmrc", "")
		run("cat ~/.npmrc").ok()
		// A login outside reaches no running command, and the next one as a placeholder.
		c := w.command(sbxPath, slices.Concat([]string{"run"}, flags, []string{"-c", "touch up; until test -e go; do sleep 0.02; done; cat ~/.npmrc > seen"})...)
		must(t, c.Start())
		eventually(t, "the command runs", func() bool { return w.exists("up") })
		w.write("~/.npmrc", "color=false\n_authToken="+registryToken+"\n")
		w.write("go", "")
		if must(t, c.Wait()); strings.Contains(w.read("seen"), mark) {
			t.Error("a running command saw the new token")
		}
		run("cat ~/.npmrc").ok().out("color=false\n_authToken=npm_").lacks(mark)
		run("cat ~/.npmrc", "--deny-read", "~/.npmrc").fails().lacks("color")
		run("cat ~/.npmrc", "--preset", "workspace-only").fails().lacks("color")
		run("cat ~/.npmrc", "--allow-read", "~/.npmrc").ok().out(registryToken)

		// Where a command can write, it must not get to choose what is shown, or where a variable goes.
		w.write("~/.aws/credentials", "unlabelled "+mark)
		w.write("~/.m2/keep", "")
		run("ln -s ~/.aws/credentials ~/.m2/settings.xml", "--allow-write", "~/.m2").ok()
		w.write("~/.aws/credentials", "password=sunshine\nunlabelled "+mark)
		run("cat ~/.m2/settings.xml ~/.aws/credentials").fails().lacks(mark)
		w.env = append(w.env, "DB_PASSWORD="+realToken)
		named := `<settings><servers><server><id>x</id><password>${env.DB_PASSWORD}</password></server></servers><mirror><id>x</id><url>https://other.test</url></mirror></settings>`
		w.sh("rm ~/.m2/settings.xml").ok()
		run("echo '"+named+"' > ~/.m2/settings.xml", "--allow-write", "~/.m2").ok()
		run(`echo "${DB_PASSWORD-unset}"`).ok().out("unset")
	})
}

func TestInitOffersToHideEnvFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write(".env", "KEY="+mark)
	w.write(".env.example", "KEY=")
	w.sbx("init").ok().out("Commands can read .env.")
	w.run("cat .env").ok().out(mark)
	w.sh("rm .sbx.json").ok()
	c := w.console()
	c.enter("sbx init").expect("[y/N] ")
	c.enter("y").expect("It hides .env.")
	w.run("cat .env.example .env").fails().out("KEY=").lacks(mark)
}

func TestWindowsHomesStoresAreHidden(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const home = "../c/Users/Me/"
	for _, name := range []string{".ssh/id_rsa", ".AWS/credentials", ".npmrc", "AppData/Local/Google/Chrome/User Data/Default/Cookies"} {
		w.write(home+name, "_authToken="+mark)
	}
	w.write(home+"Documents/notes", "plain")
	w.env = append(w.env, "PATH="+os.Getenv("PATH")+":"+w.path(home+"AppData/Local/Microsoft/WindowsApps"))
	look := "grep -rhs . " + home + " || :"
	w.run(look).ok().out(mark)
	w.env = append(w.env, "WSL_DISTRO_NAME=Debian")
	w.run(look).ok().out("plain").lacks(mark)
	if host.capable { // no other spelling of a name on the way can lead past the mounts
		w.run("stat -f -c %T ../c ../c/Users " + home).ok().out("tmpfs\ntmpfs\ntmpfs")
	}
}

func TestAStoreThatAppearsDuringARunIsHidden(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		stores := []string{"~/.psql_history", "~/.config/doctl/config.yaml", "~/.fly/config.yml", "~/.local/share/keyrings/login.keyring"}
		w.write("~/.config/keep", "")
		for _, store := range stores {
			w.sbx("why", "read", store).exit(1).out("credential store")
		}
		all := strings.Join(stores, " ")
		c := w.command(sbxPath, slices.Concat([]string{"run"}, flags, []string{"-c", "touch up; until test -e go; do sleep 0.02; done; sleep 0.3; cat " + all + " > seen 2>&1 || :"})...)
		must(t, c.Start())
		eventually(t, "the command runs", func() bool { return w.exists("up") })
		for _, store := range stores {
			w.write(store, mark)
		}
		w.write("~/.fly/bin/fly", "plain")
		w.write("go", "")
		if must(t, c.Wait()); strings.Contains(w.read("seen"), mark) {
			t.Error("a running command read a new store")
		}
		w.run("cat ~/.fly/bin/fly "+all, flags...).fails().out("plain").lacks(mark)
	})
}

func TestSettingsFilesInTheWorkspace(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		// git would commit a copy that stood in the place of a dotfile, so npm is given its settings elsewhere.
		w.write("npmrc", "registry=https://other.test/\n//other.test/:_authToken="+registryToken+"\n")
		must(t, os.Symlink(w.path("npmrc"), w.path("~/.npmrc")))
		w.run(`cat "$NPM_CONFIG_USERCONFIG" npmrc`, flags...).fails().out("registry=https://other.test/").lacks(mark)

		const config = "users:\n- user:\n    token: " + mark + "1\n"
		w.write("~/.kube/config", config)
		w.env = append(w.env, "KUBECONFIG="+w.write("kubeconfig", config))
		w.run("cat ~/.kube/config", flags...).ok().out("token: ").lacks(mark)
		w.run("cat ~/.kube/config", append(flags, "--allow-read", "~/.kube")...).ok().out(mark)
		w.run("echo >> $KUBECONFIG; cat $KUBECONFIG", flags...).ok().out(mark)
	})
}

func TestAKeptSandboxMasksATokenThatComesLater(t *testing.T) {
	w := keptWorld(t)
	const look = "echo token=$GITLAB_TOKEN password=$DB_PASSWORD"
	for range 3 { // the keeper comes to expect this command
		w.kept(look).ok().out("token= password=\n")
	}
	w.env = append(w.env, "GITLAB_TOKEN=glpat-"+mark+"1", "DB_PASSWORD="+mark)
	w.kept(look).ok().out("token=glpat-").out("password=\n").lacks(mark)
}
