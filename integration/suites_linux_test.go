//go:build suites

package integration

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestOtherPeoplesSuites runs Go's and CPython's file tests in the workspace,
// with the gate and with placeholders, and wants the same result for each.
func TestOtherPeoplesSuites(t *testing.T) {
	goResult := regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+)`)
	pythonResult := regexp.MustCompile(`(?m)^\S+ \((\S+)\)(?:\n.*)?? \.\.\. (ok|FAIL|ERROR|skipped|expected failure)`)
	cache := t.TempDir()
	suites := map[string]string{}
	for _, pkg := range []string{"os", "io/fs", "path/filepath"} {
		suites[pkg] = `cp -r "$(go env GOROOT)/src/` + pkg + `" .; chmod -R u+w .; go test -c -o suite ` + pkg + `|cd ` + path.Base(pkg) + `; ../suite -test.v`
	}
	for _, name := range []string{"test_os", "test_shutil", "test_tempfile"} {
		suites[name] = "python3 -c 'import test." + name + "'|python3 -m unittest -v test." + name + " 2>&1"
	}
	for name, code := range suites {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			prepare, run, _ := strings.Cut(code, "|")
			w.sh("export GOCACHE=" + cache + "; " + prepare).ok()
			results := func(placeholders string) map[string]string {
				out := w.run("mkdir -p tmp; export TMPDIR=$PWD/tmp; "+run, sandboxSetting(`"filesystem": {"placeholders": `+placeholders+`}`)...).stdout
				found := map[string]string{}
				for _, m := range goResult.FindAllStringSubmatch(out, -1) {
					found[m[2]] = m[1]
				}
				for _, m := range pythonResult.FindAllStringSubmatch(out, -1) {
					found[m[1]] = m[2]
				}
				return found
			}
			gated, reserved := results("false"), results("true")
			counts := map[string]int{}
			for _, test := range slices.Sorted(maps.Keys(reserved)) {
				if counts[reserved[test]]++; gated[test] != reserved[test] {
					t.Errorf("%s: %q with the gate, %q with placeholders", test, gated[test], reserved[test])
				} else if result := gated[test]; result == "FAIL" || result == "ERROR" {
					t.Logf("%s fails both ways", test)
				}
			}
			if t.Log(counts); counts["PASS"]+counts["ok"] == 0 || len(gated) != len(reserved) {
				t.Errorf("%d tests ran with the gate and %d with placeholders", len(gated), len(reserved))
			}
		})
	}
}
