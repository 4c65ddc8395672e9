package integration

import (
	"strings"
	"testing"
)

// Each tool is first used outside. Then it must work inside from what it has, with no network and no word from sbx.

func TestGoBuildsFromTheUsersCaches(t *testing.T) {
	w, _ := layered(t)
	need(t, "go", "python3")
	for _, name := range []string{"had", "new"} {
		module := "example.test/" + name
		w.write("../src/"+module+"@v1.0.0/a.go", "package "+name+"\nconst A = 1\n")
		w.write("../proxy/"+module+"/@v/v1.0.0.mod", "module "+module+"\n")
		w.write("../proxy/"+module+"/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
		w.sh(`cd ../src; python3 -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "w").write(sys.argv[2])' ../proxy/` + module + "/@v/v1.0.0.zip " + module + "@v1.0.0/a.go").ok()
	}
	w.write("go.mod", "module project\ngo 1.21\n")
	w.write("a.go", "package project\nimport \"example.test/had\"\nconst A = had.A\n")
	w.env = append(w.env, "GOPROXY=file://"+w.path("../proxy"), "GONOSUMDB=*", "GOFLAGS=-buildvcs=false")
	// The module cache is where the user's own settings have put it.
	w.sh("go telemetry off; go env -w GOMODCACHE=$HOME/modules; go get example.test/had@v1.0.0; go build; rm -r ../proxy/example.test/had").ok()
	check := w.unchanged("~/.cache ~/modules")
	w.run("go build -x").ok().lacks("compile").lacks("sbx:")
	w.write("b.go", "package project\nimport \"example.test/new\"\nconst B = new.A\n")
	w.run("go get example.test/new@v1.0.0; go build -x").ok().says("compile").lacks("sbx:")
	w.run("GOPROXY=off go build -x; go clean -cache -modcache || :").ok().lacks("compile")
	check()
	w.sh("go build").ok()
}

func TestCcacheIsWarm(t *testing.T) {
	w, _ := layered(t)
	need(t, "ccache", "gcc")
	w.write("had.c", "int had(void) { return 0; }")
	w.write("new.c", "int new(void) { return 0; }")
	w.sh("ccache gcc -c had.c").ok()
	defer w.unchanged("~/.cache")()
	w.run("ccache gcc -c had.c; ccache gcc -c new.c; ccache gcc -c new.c; ccache --print-stats").ok().lacks("sbx:").out("\ncache_miss\t2\n")
}

func TestPreCommitHasItsHooksRepositories(t *testing.T) {
	w, _ := layered(t)
	need(t, "pre-commit")
	w.write("../hooks/.pre-commit-hooks.yaml", "- {id: greet, name: greet, entry: echo, language: system}\n")
	revision := w.sh("cd ../hooks; git init -q; git add .; git commit -qm hooks; git rev-parse HEAD").ok().stdout
	w.write(".pre-commit-config.yaml", "repos:\n- repo: "+w.path("../hooks")+"\n  rev: '"+strings.TrimSpace(revision)+"'\n  hooks: [{id: greet}]\n")
	w.sh("git add .; pre-commit run --all-files; rm -rf ../hooks").ok().out("Initializing")
	defer w.unchanged("~/.cache")()
	w.run("pre-commit run --all-files").ok().out("Passed").lacks("Initializing").lacks("sbx:")
}

func TestYarnInstallsIntoLayers(t *testing.T) {
	w, _ := layered(t)
	yarn1, yarn4 := w.withYarn()
	w.run(yarn1 + " cache dir").ok().out(w.path("~/.cache/yarn")).lacks("warning")
	w.env = append(w.env, "XDG_CACHE_HOME="+w.path("~/.cache")) // root's would be in /usr/local
	w.sh(yarn1 + " install; rm -r node_modules yarn.lock; mkdir ~/.yarn").ok()
	check := w.unchanged("~/.cache ~/.yarn")
	w.run(yarn1 + " cache list; " + yarn1 + " install; rm -r node_modules yarn.lock").ok().out("\ndep ").lacks("warning").lacks("sbx:")
	load := yarn4 + ` node -e 'require("dep")'`
	w.run(yarn4 + " install; " + load).ok().lacks("sbx:").out(w.path("~/.yarn/berry/cache"))
	// This linker fails unless it can link from the store.
	w.write(".yarnrc.yml", "nodeLinker: pnpm\n")
	w.run(yarn4 + " install; " + load).ok().lacks("sbx:").out(w.path("node_modules"))
	check()
	w.sh(`node -e 'require("dep")'`).ok()
}

func TestPnpmKeepsItsStore(t *testing.T) {
	for name, before := range map[string]string{"cold": "true", "used": "pnpm install --offline; rm -r node_modules"} {
		t.Run(name, func(t *testing.T) {
			w, _ := layered(t)
			w.withYarn()
			w.withPnpm()
			w.sh("mkdir -p ~/.cache ~/.local/share; cp dep.tgz other.tgz; " + before).ok()
			check := w.unchanged("~/.cache ~/.local/share")
			w.run("pnpm install --offline; pnpm store path").ok().out(w.path("~/.local/share/pnpm/store")).lacks("sbx:")
			check()
			w.sh(`pnpm add --offline other@file:other.tgz; node -e 'require("dep"); require("other")'`).ok()
		})
	}
}

func TestOnlyAStoresLinksAreCopies(t *testing.T) {
	w, _ := layered(t)
	w.write("~/.cache/tool/file", "stored")
	w.write("~/read-only", "")
	defer w.unchanged("~/.cache")()
	w.run("ln ~/.cache/tool/file linked; cat linked; echo more >> linked; ln linked ~/.cache/tool/back").ok().out("stored")
	w.run("ln linked $T").fails().says("cross-device")
	w.run("ln ~/read-only ~/.cache/tool/other").fails()
	w.run("ln ~/.cache/tool/file .mcp.json").fails()
}

func TestTheJVMUsesTmpWithNoOptions(t *testing.T) {
	w, _ := layered(t)
	need(t, "java")
	w.write("A.java", `class A { public static void main(String[] a) throws Exception {
	System.out.println(java.io.File.createTempFile("made", "").getParent());
	System.out.println(new java.io.File("/tmp/hsperfdata_" + System.getProperty("user.name") + "/" + ProcessHandle.current().pid()).exists());
} }`)
	r := w.run("java A.java").ok()
	r.want(r.stdout+r.stderr == "/tmp\nfalse\n", "a file in /tmp, and none that another sandbox's JVM could want")
}
