package integration

import (
	"strings"
	"testing"
)

// bothWays runs a test with one-shot sandboxes and with a kept one. run is [world.run] or [world.kept].
func bothWays(t *testing.T, test func(w *world, run func(code string, flags ...string) result)) {
	t.Parallel()
	t.Run("once", func(t *testing.T) { w := newWorld(t); test(w, w.run) })
	t.Run("kept", func(t *testing.T) { w := newWorld(t).stopKeptAtEnd(); test(w, w.kept) })
}

func denying(rules ...string) string {
	return `{"permissions": {"deny": ["` + strings.Join(rules, `", "`) + `"]}}`
}

func TestNullIsUnset(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("secret", "s3cret")
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"workspaces": null}, "permissions": null}`)
	w.write(".claude/settings.json", `{"sandbox": {"enabled": null, "credentials": null, "ignoreViolations": {"*": null}, "novel": null,
		"network": {"httpProxyPort": null, "allowedDomains": null, "tlsTerminate": null}, "filesystem": {"deny": [{"path": "secret", "access": null}]}}}`)
	w.run("true").quiet()
	w.run("cat secret").fails().lacks("s3cret")
	w.sbx("allow", "--yes", "host", "a.test").ok()
	w.sbx("why", "connect", "a.test").ok()
	w.write(".sbx.json", `{"sandbox": {"filesystem": {"deny": [{"path": null}]}}}`)
	w.run("true").exit(125).says(`lacks the key "path"`)
}

func TestAnotherMachinesPathIsSkipped(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.write("~/.claude/settings.json", `{"sandbox": {"filesystem": {"allowWrite": ["/Users/sbx-nobody/.cache/", "/home/sbx-nobody/**", "~/out/"]}}}`)
		run("touch ~/out/a").ok().says(`"/Users/sbx-nobody/.cache/" is skipped`)
		run("test ! -e /Users/sbx-nobody; test ! -e /home/sbx-nobody").quiet()
	})
}

func TestRelativeDeniesInOwnFilesCoverTheWorkspace(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.sh("mkdir -p a secrets ~/priv; echo public | tee a/ok >~/ok; echo s3cret | tee a/.env secrets/k >~/priv/k")
		for settings, path := range map[string]string{
			`{"sandbox": {"filesystem": {"denyRead": ["**/.env"]}}}`: "a/.env", `{"sandbox": {"filesystem": {"denyRead": ["./secrets"]}}}`: "secrets/k",
			denying("Read(/**/.env)"): "a/.env", denying("Read(" + w.home + "/priv/**)"): "~/priv/k",
		} {
			w.write("~/.claude/settings.json", settings)
			run("cat a/ok ~/ok " + path).fails().out("public\npublic").lacks("s3cret")
			w.write("~/.claude/settings.json", "{}")
			run("cat "+path, "--settings", w.write("~/elsewhere/s.json", settings)).fails().lacks("s3cret")
			run("cat " + path).ok().out("s3cret")
		}
		w.write("~/.config/sbx/settings.json", `{"sandbox": {"filesystem": {"unprotect": [".vscode"]}}}`)
		run("mkdir .vscode; echo '{}' >.vscode/settings.json").quiet()
		w.sh("test -s .vscode/settings.json").ok()
	})
}

func TestCommandDeniesHoldUnderEachReading(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write(".claude/settings.json", denying("Bash(git push * :*)", "Bash(npm run deploy:*)", "Bash(make:* clean)", "Bash(sudo*:*)", "Bash(command:rm *)", "Bash(git\u00a0reset *)"))
	for _, line := range []string{"git push origin :main", "git push origin main", "npm run deploy:prod", "npm run deploy", "make -j2 clean", "sudoedit", "rm x", "git reset --hard"} {
		w.sbx("check", "Bash", line).exit(1).out("deny")
	}
	for _, line := range []string{"git pull origin", "npm run deployed", "make all", "rmdir x"} {
		w.sbx("check", "Bash", line).lacks("deny")
	}
	w.sbx("run", "--", "git", "push", "origin", ":main").says("refused")
}

func TestRepositoryDeniesHoldFromAnyFolder(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.sh("mkdir -p packages/a secrets; echo s3cret | tee .env packages/a/.env >secrets/k; echo public >README").ok()
		w.write(".claude/settings.json", denying("Read(.env)", "Bash(touch *)"))
		w.write(".sbx.json", `{"sandbox": {"filesystem": {"denyRead": ["./secrets"], "allowWrite": ["~/"]}}}`)
		w.project = w.path("packages/a")
		run("cat ../../README; echo >mine").quiet().out("public")
		for _, first := range []string{"true", "git init -q"} {
			run(first).ok()
			for _, code := range []string{"cat .env", "cat ../../.env", "cat ../../secrets/k", "echo >~/x"} {
				run(code).fails().lacks("s3cret")
			}
			w.sbx("check", "Bash", "touch x").exit(1)
		}
	})
}

func TestNegationHolds(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.write(".claude/settings.json", denying("Read(.env.*)", "Read(!.env.example)"))
		w.sh("mkdir a; echo s3cret >.env.local; echo example | tee .env.example >a/.env.example").ok()
		run("echo more >>.env.example; mkdir b; cp a/.env.example b/; cat .env.example b/.env.example").quiet().out("example\nmore\nexample")
		run("cat .env.local").fails().lacks("s3cret")
		w.write(".claude/settings.json", denying("Read(.env.*)"))
		run("cat .env.example").fails().lacks("more")
	})
}

func TestUselessSettingsAreMentionedOnce(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		settings := `{"allowedDomains": ["a.test"], "permissions": {"deny": ["Write(docs/**)"]}}`
		for range 2 {
			w.write(".claude/settings.json", settings)
			run("true", "--quiet").quiet()
			run("true").ok().says(`unknown key "allowedDomains"`).says("Write(docs/**)")
			w.write(".claude/settings.json", settings)
			run("true").quiet()
			w.sbx("why", "read", "a").quiet()
			w.sbx("config").ok().says(`unknown key "allowedDomains"`).says("Write(docs/**)")
			settings = strings.Replace(settings, "a.test", "b.test", 1)
		}
		w.sbx("check", "Write", "docs/a").exit(1).out("Write(docs/**)")
		w.write(".sbx.json", `{"sandbox": {"network": {"allowedDomains": ["a.test"]}}}`)
		for range 2 {
			run("true").ok().says("sbx trust")
		}
	})
}

func TestWideGlobLeavesSbxItsCache(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.write("~/.tool/deep/key", "s3cret")
		w.write("~/.claude/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["~/.*/**/*"]}}}`)
		w.write("~/.cache/tool/old", "s3cret")
		const cache = `"${XDG_CACHE_HOME:-$HOME/.cache}/tool"`
		run(`for d in ` + cache + ` "$TMPDIR/tool" "${npm_config_cache:-$HOME/.npm}/x"; do mkdir -p "$d"; echo warm >"$d/a"; done`).quiet()
		run("cat " + cache + "/*").quiet().out("warm").lacks("s3cret")
		run("cat ~/.tool/deep/key").fails().lacks("s3cret").says(`denyRead "~/.*/**/*"`)
	})
}

func TestFailureNamesTheGlobThatHidADependency(t *testing.T) {
	need(t, "node", "python3")
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.write("node_modules/js-tokens/index.js", "")
		w.write("main.js", `require("js-" + "tokens")`)
		w.write(".venv/site-packages/certifi/cacert.pem", "")
		w.write("main.py", `open(".venv/site-packages/certifi/cacert.pem")`)
		w.sh("node main.js; python3 main.py").ok()
		w.write(".claude/settings.json", denying("Read(**/*.pem)", "Read(**/*token*)"))
		run("true").quiet()
		hidden := "node_modules/js-tokens"
		if differs(t) {
			hidden += "/index.js"
		}
		run("node main.js").fails().says(hidden + ` (permissions.deny "Read(**/*token*)"`)
		run("python3 main.py").fails().says(`cacert.pem (permissions.deny "Read(**/*.pem)"`)
		run("node main.js", "--allow-read", "node_modules/js-tokens").quiet()
		// Where the output is a file, as an agent's is, a failure that has another cause gets no such line.
		w.sh(sbxPath + " run -- false 2>../log || cat ../log").lacks("sbx:")
		w.sh(sbxPath + " run -- node main.js 2>../log || cat ../log").out("Read(**/*token*)").lacks("Read(**/*.pem)")
	})
}
