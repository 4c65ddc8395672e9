package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// A workload is shell code that is timed. reset comes before each run, outside the sandbox.
type workload struct {
	name        string
	rounds      int
	prepare     func(*world)
	reset, work string
}

var workloads = []workload{
	{"npm-ci", 7, withPackages("npm install --offline --package-lock-only"), "rm -rf node_modules", "npm ci --offline"},
	{"pnpm-install", 7, withPackages("pnpm add --offline"), "rm -rf node_modules", "pnpm install --offline --frozen-lockfile"},
	{"go-build", 3, func(*world) {}, "true", "go build -a encoding/json"},
	{"cargo-build", 3, withCrates, "rm -rf target", "cargo build --offline -q"},
	{"make-j", 3, withCFiles, "rm -f *.o", "make -s -j$(nproc)"},
	{"git-checkout", 7, withGoSource("src/cmd", "tar xf ~/go.tar; git add -f src; git -c gc.auto=0 commit -qm files; git repack -adq"), "rm -rf src", "git checkout -q HEAD -- src"},
	{"tar-x", 7, withGoSource("src", "true"), "rm -rf src", "tar xf ~/go.tar"},
	{"two-tar-x", 5, withGoSource("src", "true"), "rm -rf a b; mkdir a b", "tar xf ~/go.tar -C a & tar xf ~/go.tar -C b; wait $!"},
	{"rm-rf", 5, withGoSource("src", "true"), "tar xf ~/go.tar", "rm -rf src"},
}

func BenchmarkWork(b *testing.B) {
	for _, load := range workloads {
		b.Run(load.name, func(b *testing.B) {
			w := newWorld(b).stopKeptAtEnd()
			load.prepare(w)
			subjects := []subject{{"native", nil}, {"one-shot", sbxRun()}, {"kept", sbxRun("--keep", "w")}, {"landlock", sbxRun("--backend", "landlock")}}
			compare(b, load.rounds, subjects, func(s subject) float64 {
				w.sh(load.reset + "; sync -f .").ok()
				return w.seconds(w.under(s, "sh", "-ec", load.work))
			})
		})
	}
}

// withPackages has a package manager lock npm's own dependencies, each made to stand alone.
func withPackages(add string) func(*world) {
	return func(w *world) {
		if strings.HasPrefix(add, "pnpm") {
			w.withPnpm()
		}
		w.sh(`from=$(dirname "$(realpath "$(command -v npm)")")/../node_modules
			for p in $(ls "$from" | grep -v @); do
				rm -rf package; cp -rL "$from/$p" package; rm -rf package/node_modules
				echo '{"name": "'$p'", "version": "99.0.0"}' > package/package.json; tar czf ~/$p.tgz package
			done; rm -r package; echo {} > package.json; ` + add + ` ~/*.tgz`).ok()
	}
}

func (w *world) withPnpm() {
	need(w.t, "node")
	modules := os.Getenv("SBX_TEST_NODE_MODULES")
	if modules == "" {
		skip(w.t, "SBX_TEST_NODE_MODULES does not name a node_modules with pnpm")
	}
	must(w.t, os.Chmod(w.write("../bin/pnpm", "#!/bin/sh\nexec node "+modules+`/pnpm/bin/pnpm.cjs "$@"`), 0o755))
	w.env = append(w.env, "PATH="+w.path("../bin")+":"+os.Getenv("PATH"))
}

// withGoSource puts a directory of Go's own source in ~/go.tar, and then runs more.
func withGoSource(dir, more string) func(*world) {
	return func(w *world) {
		w.sh(`tar chf ~/go.tar --mode u+w -C "$(go env GOROOT)" ` + dir + "; " + more).ok()
	}
}

func withCrates(w *world) {
	need(w.t, "cargo")
	w.write("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\n")
	for i := range 12 {
		w.write(fmt.Sprintf("crates/c%d/Cargo.toml", i), fmt.Sprintf("[package]\nname = \"c%d\"\nversion = \"0.1.0\"\nedition = \"2021\"\n", i))
		w.write(fmt.Sprintf("crates/c%d/src/main.rs", i), `fn main() {
			let sorted: std::collections::BTreeMap<String, String> = std::env::vars().collect();
			println!("{:?}", sorted);
		}`)
	}
}

func withCFiles(w *world) {
	need(w.t, "cc", "make")
	w.write("Makefile", "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")
	for i := range 100 {
		w.write(fmt.Sprintf("f%d.c", i), fmt.Sprintf("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid f%d(char *s) { printf(\"%%zu\", strlen(s) + atoi(s)); }\n", i))
	}
}
