package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// unlayered returns a world on a host that gives sbx no capabilities, where variables and links stand in for layers.
func unlayered(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t)
	must(t, os.Mkdir(w.path("../bin"), 0o755))
	must(t, prepareHost("no-capabilities", w.path("../bin")))
	w.env = append(w.env, "PATH="+w.path("../bin")+":"+os.Getenv("PATH"))
	return w
}

// withYarn makes the project depend on a local package, and returns how to call Yarn 1 and Yarn 4.
func (w *world) withYarn() (yarn1, yarn4 string) {
	need(w.t, "node")
	modules := os.Getenv("SBX_TEST_NODE_MODULES")
	if modules == "" {
		skip(w.t, "SBX_TEST_NODE_MODULES does not name a node_modules with yarn and @yarnpkg/cli-dist")
	}
	w.env = append(w.env, "YARN_ENABLE_TELEMETRY=0")
	w.write("~/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	w.write("~/package/index.js", `console.log(__filename)`)
	w.write("package.json", `{"name": "project", "license": "MIT", "dependencies": {"dep": "file:./dep.tgz"}}`)
	w.sh("tar czf dep.tgz -C ~ package").ok()
	return "node " + modules + "/yarn/bin/yarn.js --offline", "node " + modules + "/@yarnpkg/cli-dist/bin/yarn.js"
}

func TestYarn4FetchesIntoTheWorkspacesCacheWithoutLayers(t *testing.T) {
	w := unlayered(t)
	_, yarn := w.withYarn()
	load := yarn + ` node -e 'require("dep")'`
	w.run(yarn + " install; " + load).ok().lacks("blocked").out(w.path("~/.cache/sbx"))
	if w.exists("~/.yarn") {
		t.Error("the user's own cache was written")
	}
	// An install outside goes back to the cache that it trusts.
	w.sh(yarn + " install; " + load).ok().out(w.path("~/.yarn/berry/cache"))
	w.run(load).ok().out(w.path("~/.yarn/berry/cache"))
}

func TestYarn4KeepsAProjectsOwnCache(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, yarn := w.withYarn()
	w.write(".yarnrc.yml", "enableGlobalCache: false\n")
	w.sh("mkdir web; mv package.json dep.tgz .yarnrc.yml web; cd web; " + yarn + " install").ok()
	before := w.read("web/.pnp.cjs")
	w.run("cd web; " + yarn + " install --immutable --immutable-cache; " + yarn + " install").ok().lacks("blocked")
	if w.read("web/.pnp.cjs") != before {
		t.Error(".pnp.cjs was rewritten")
	}
}

func TestYarn1HasAWarmCacheWithoutLayers(t *testing.T) {
	w := unlayered(t)
	yarn, _ := w.withYarn()
	w.write("~/.cache/yarn/mine", "")
	w.run(yarn + " install").ok().lacks("warning").lacks("blocked")
	w.env = append(w.env, "YARN_CACHE_FOLDER="+w.path("~/.cache/yarn"))
	w.run(yarn + " cache dir; " + yarn + " cache list").ok().out(w.path("~/.cache/sbx")).out("\ndep ")
	w.write("~/.yarnrc", `cache-folder "`+w.path("~/.cache/yarn")+`"`+"\n")
	w.run("rm -r node_modules; " + yarn + " install").ok().lacks("blocked")
	if got := w.list("~/.cache/yarn"); got != "mine" {
		t.Errorf("the user's own cache holds %s", got)
	}
}

func TestOtherToolsCachesStayInSightAndReadOnlyWithoutLayers(t *testing.T) {
	w := unlayered(t)
	const fill = `mkdir -p $XDG_CACHE_HOME/tool; echo inside > $XDG_CACHE_HOME/tool/data`
	const show = `cat $XDG_CACHE_HOME/tool/data`
	w.run(fill).ok()
	w.run(show).ok().out("inside")
	w.sh("test ! -e ~/.cache/tool").ok()

	w.write("~/.cache/tool/data", "outside")
	w.run(fill).fails()
	w.run(show).ok().out("outside")
	w.run(show, "--deny-read", "~/.cache/tool").fails().lacks("outside")
	w.run(show, "--preset", "workspace-only").fails()
	w.run(show, "--preset", "workspace-only", "--allow-read", "~/.cache/tool").ok().out("outside")
	w.run(show, "--preset", "workspace-only", "--allow-read", "~/.cache/tool/data").ok().out("outside")
	w.run(fill, "--allow-write", "~/.cache/tool").ok()
	w.sh("cat ~/.cache/tool/data; rm -r ~/.cache/tool").ok().out("inside")

	w.run(fill).ok()
	w.sh("test ! -e ~/.cache/tool").ok()

	// A link in the directory's place leads sbx nowhere.
	w.write("~/.cache/tool/data", "outside")
	w.write("~/precious/tool/data", "kept")
	w.run(`rm -r $XDG_CACHE_HOME; ln -s ~/precious $XDG_CACHE_HOME`).ok()
	w.run("cat ~/precious/tool/data").ok().out("kept")
	w.run(`rm $XDG_CACHE_HOME; mkfifo $XDG_CACHE_HOME`).ok()
	w.run("true").ok()

	// A cache that the command may make is made in its usual place.
	w.run(`echo "${XDG_CACHE_HOME:-$HOME/.cache}/new"`, "--allow-write", "~/.cache/new").ok().out(w.path("~/.cache/new"))
}

func TestCargoReadsItsConfigurationOnce(t *testing.T) {
	t.Parallel()
	need(t, "cargo")
	t.Run("with layers", func(t *testing.T) { cargoReadsItsConfigurationOnce(newWorld(t)) })
	t.Run("without", func(t *testing.T) { cargoReadsItsConfigurationOnce(unlayered(t)) })
}

func cargoReadsItsConfigurationOnce(w *world) {
	// Read twice, the alias has arguments that Cargo refuses. Unread, it is no command.
	w.write("~/.cargo/config.toml", "[alias]\nhi = [\"version\", \"--verbose\"]\n")
	w.write("~/code/sub/file", "")
	const here, inTemp = "cargo hi", "mkdir -p $TMPDIR/build; cd $TMPDIR/build; cargo hi"
	// The workspace is the same throughout, so each run meets the links of the last.
	for _, dir := range []string{w.project, w.path("~/code"), w.path("~/code/sub"), w.project} {
		for _, code := range []string{here, inTemp} {
			cmd := w.command(sbxPath, "run", "--workspace", w.path("~/code"), "-c", code)
			cmd.Dir = dir
			w.exec(cmd).ok().out("release: ")
		}
	}
}

func TestUVsVariablesWithoutLayers(t *testing.T) {
	w := unlayered(t)
	for _, name := range []string{"UV_CACHE_DIR", "UV_TOOL_DIR", "UV_TOOL_BIN_DIR"} {
		r := w.run("mkdir $" + name + "; echo $" + name).ok()
		r.want(strings.HasPrefix(r.stdout, w.path("~/.cache/sbx")), "a place in the workspace's cache")
	}
	const show = `echo "[$UV_LINK_MODE]"`
	w.run(show).ok().out("[copy]")
	w.sh("UV_LINK_MODE=symlink sbx run -c '" + show + "'").ok().out("[symlink]")
	// Hard links work within the workspace.
	w.sh("UV_CACHE_DIR=" + filepath.Join(w.project, "cache") + " sbx run -c '" + show + "'").ok().out("[]")
}

func TestToolsHaveSomewhereToWriteWithoutLayers(t *testing.T) {
	w := unlayered(t)
	need(t, "ccache", "gcc")
	w.write("main.c", "int main(void) { return 0; }")
	w.write("~/.gradle/gradle.properties", "mine")
	w.sh("ccache gcc -c main.c").ok()
	defer w.unchanged("~/.cache ~/.gradle")()
	w.run("ccache gcc -c main.c; cat $GRADLE_USER_HOME/gradle.properties; touch $XDG_RUNTIME_DIR/x; echo $JAVA_TOOL_OPTIONS").ok().lacks("sbx:").out("mine").out("-Djava.io.tmpdir")
	// Every answer agrees with the run.
	probe := "/tmp/sbx-test-" + filepath.Base(w.root)
	if differs(t) {
		probe = "/var" + probe
	}
	w.run("touch " + probe).fails()
	w.sh("sbx why write " + probe).exit(1)
	w.hook("claude", toolEvent("Write", fields{"file_path": probe})).is("deny", "not in allowWrite")
	w.sh("sbx doctor").out("limited layers")
}
