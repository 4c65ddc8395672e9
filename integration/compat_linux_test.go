//go:build compat

package integration

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// Each file in testdata/compat is one tool's workflow, as a txtar archive:
//
//	comment    "KEY: VALUE" lines. "needs" lists programs, "registry" names an archive in registries/,
//	           "flags" are sbx's, and "quick: yes" puts the tool in CI.
//	run        One command a line. Each must succeed. $WARM is set if the registry is out of reach.
//	want       What the last command prints.
//	home/...   The user's own files. All others are the project's.
//
// A registry's archive has "home/..." too, and "publish", a script that makes what http://allowed.test/ serves.

const (
	// toolsVar names the directory that scripts/install-compat-tools has filled.
	toolsVar = "SBX_TEST_TOOLS"
	quickVar = "SBX_TEST_QUICK"

	registryHost = "allowed.test"
)

// The tools run one at a time, since they share one home and one /tmp.
func TestCompat(t *testing.T) {
	needNetwork(t)
	paths, err := filepath.Glob("testdata/compat/*.txt")
	must(t, err)
	for _, path := range paths {
		tool := readToolArchive(t, path)
		if os.Getenv(quickVar) == "" || tool.field("quick") != "" {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) { compareWithNative(t, tool) })
		}
	}
}

func compareWithNative(t *testing.T, tool toolArchive) {
	u := newToolUser(t, tool)
	flags := strings.Fields(tool.field("flags"))
	modes := map[string][]string{"one-shot": flags, "kept": append([]string{"--keep", "compat"}, flags...)}
	sandboxed := func(caches string, more ...string) {
		for _, mode := range []string{"one-shot", "kept"} {
			t.Run(caches+"/"+mode, func(t *testing.T) {
				w := u.checkout(t, caches+"-"+mode, caches == "warm")
				before := u.snapshot()
				if mode == "kept" {
					defer func() { w.sbx("stop", "--all").ok() }()
				}
				u.work(func(line string) result { return w.run(line, slices.Concat(modes[mode], more)...).lacks("sbx: ") })
				if changed := snapshotChanges(before, u.snapshot()); len(changed) > 0 {
					t.Errorf("%d of the user's real files have changed: %q", len(changed), changed[:min(len(changed), 10)])
				}
			})
		}
	}
	var open []string
	if tool.field("registry") != "" {
		open = allow(registryHost) // as the tool's preset would
	}
	sandboxed("cold", open...)
	if !t.Run("native", func(t *testing.T) { u.work(u.checkout(t, "native", false).sh) }) {
		return
	}
	// With no host allowed, all must come from what the native run has left in the user's caches.
	sandboxed("warm")
	t.Run("native after the sandbox", func(t *testing.T) { u.work(u.in(t, "cold-one-shot", false).sh) })
}

type toolArchive struct{ *txtar.Archive }

func readToolArchive(t testing.TB, path string) toolArchive {
	a, err := txtar.ParseFile(path)
	must(t, err)
	return toolArchive{a}
}

func (a toolArchive) field(key string) string {
	_, rest, _ := strings.Cut("\n"+string(a.Comment), "\n"+key+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (a toolArchive) file(name string) string {
	return string(a.Files[slices.IndexFunc(a.Files, func(f txtar.File) bool { return f.Name == name })].Data)
}

// unpack writes either the files of the home directory, or the others.
func (a toolArchive) unpack(w *world, home bool) {
	for _, f := range a.Files {
		if name, inHome := strings.CutPrefix(f.Name, "home/"); inHome && home {
			w.write("~/"+name, string(f.Data))
		} else if !inHome && !home && !slices.Contains([]string{"run", "want", "publish"}, name) {
			w.write(name, string(f.Data))
		}
	}
}

// A toolUser has an empty home but for one tool's configuration, and a registry to install from.
type toolUser struct {
	t    *testing.T
	tool toolArchive
}

func newToolUser(t *testing.T, tool toolArchive) *toolUser {
	u := &toolUser{t, tool}
	wipeUsersFiles(t)
	w := u.in(t, "", false)
	for _, dir := range []string{"work", ".cache", ".config", ".local/share", ".local/state"} { // which any used home has
		must(t, os.MkdirAll(w.path("~/"+dir), 0o755))
	}
	for program := range strings.FieldsSeq(tool.field("needs")) {
		if w.sh("command -v "+program).code != 0 {
			t.Fatal(program + " is not installed: run scripts/install-compat-tools")
		}
	}
	if name := tool.field("registry"); name != "" {
		registry := readToolArchive(t, "testdata/compat/registries/"+name+".txt")
		publisher := newWorld(t)
		publisher.env = append(publisher.env, "PATH="+toolsPath())
		registry.unpack(publisher, false)
		publisher.sh("mkdir site\n" + registry.file("publish")).ok()
		l, err := net.Listen("tcp", registryHost+":80")
		must(t, err)
		server := &http.Server{Handler: cacheable(http.FileServer(http.Dir(publisher.path("site")))), ErrorLog: quietLog}
		t.Cleanup(func() { server.Close() })
		go server.Serve(l) //nolint:errcheck // it ends with the test
		registry.unpack(w, true)
	}
	tool.unpack(w, true)
	return u
}

// cacheable lets clients keep what they fetch, as the real registries do.
func cacheable(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=3600")
		h.ServeHTTP(w, r)
	})
}

func toolsPath() string {
	tools := cmp.Or(os.Getenv(toolsVar), "/opt/sbx-compat")
	return tools + "/bin:" + tools + "/node_modules/.bin:" + os.Getenv("PATH")
}

// in returns the user's world in one project, with the environment of a login and none of the other tests' switches.
func (u *toolUser) in(t *testing.T, project string, warm bool) *world {
	w := &world{t: t, home: usersHome, project: filepath.Join(usersHome, "work", project)}
	w.env = slices.DeleteFunc(cleanEnv(usersHome), func(pair string) bool { return !strings.HasPrefix(pair, "GIT_") })
	w.env = append(w.env, "HOME="+usersHome, "PATH="+toolsPath(), "LANG=C.UTF-8", "XDG_RUNTIME_DIR="+usersRuntimeDir)
	if warm {
		w.env = append(w.env, "WARM=1")
	}
	return w
}

func (u *toolUser) checkout(t *testing.T, project string, warm bool) *world {
	w := u.in(t, project, warm)
	must(t, os.Mkdir(w.project, 0o755))
	u.tool.unpack(w, false)
	w.sh("git init -q -b main; git add -A; git commit -q --allow-empty -m first").ok()
	return w
}

func (u *toolUser) work(run func(line string) result) {
	var last result
	for line := range strings.Lines(u.tool.file("run")) {
		last = run(line).ok()
	}
	last.want(last.stdout == u.tool.file("want"), "on stdout: "+u.tool.file("want"))
}

// snapshot describes each file in the user's home and temporary directories, but for the projects and sbx's own.
func (u *toolUser) snapshot() map[string]string {
	own := []string{usersHome + "/work", usersHome + "/.cache/sbx", usersHome + "/.local/state/sbx", fmt.Sprint("/tmp/sbx-", os.Getuid())}
	files := map[string]string{}
	for _, top := range usersDirs {
		must(u.t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
			switch {
			case err != nil:
				return err
			case slices.Contains(own, path):
				return filepath.SkipDir
			case info.IsDir():
				files[path] = info.Mode().String()
			default:
				files[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
			}
			return nil
		}))
	}
	return files
}

func snapshotChanges(before, after map[string]string) []string {
	all := maps.Clone(before)
	maps.Copy(all, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(path string) bool { return before[path] == after[path] })
}
