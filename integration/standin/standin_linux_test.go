package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// launchTests are the integration tests that hold without confinement.
var launchTests = []string{
	"TestSeatbelt", "TestTerminalBehavesAsOutside", "TestTerminalJobControl", "TestTerminalInput",
	"TestDeliveryThroughTheProxy", "TestScript/command",
	"TestKeptCommandHasItsOwnSurroundings", "TestKeptCommandEndsAlone", "TestKeptTerminal", "TestOneShotSaysWhatItKills",
	"TestStop", "TestKeptSandboxEndsWhenIdle", "TestKilledKeeperTakesAllWithIt", "TestReplacedBinaryStartsAfresh",
}

// TestMacLaunch runs them against an sbx that is built from launch_darwin.go.
// Only this build knows the stand-in: no flag or variable of sbx's selects it.
func TestMacLaunch(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	goTool := func(env []string, args ...string) string {
		t.Helper()
		cmd := exec.Command("go", args...)
		cmd.Env = append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %q: %v\n%s", args, err, out)
		}
		return string(out)
	}
	dir, err := os.MkdirTemp("/tmp", "standin") // which the tests' ordinary user can reach
	must(err)
	defer os.RemoveAll(dir)
	must(os.Chmod(dir, 0o777|os.ModeSticky))
	standIn := dir + "/sandbox-exec"
	goTool(nil, "build", "-o", standIn, ".")

	root, err := filepath.Abs("../..")
	must(err)
	lsof, err := exec.LookPath("lsof")
	must(err)
	must(os.WriteFile(dir+"/paths.go", fmt.Appendf(nil, "package seatbelt\nfunc init() { sandboxExec, logTool, lsofTool = %q, %[1]q, %q }", standIn, lsof), 0o644))
	replace := map[string]string{root + "/launch.go": root + "/launch_darwin.go", root + "/seatbelt/paths.go": dir + "/paths.go"}
	for _, file := range []string{"/cmd/sbx/nested", "/cmd/sbx/internal/early/early"} {
		replace[root+file+"_linux.go"] = root + file + "_darwin.go"
	}
	linuxOnly, err := filepath.Glob(root + "/*_linux.go")
	must(err)
	for _, path := range linuxOnly {
		replace[path] = ""
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(err)
	must(os.WriteFile(dir+"/overlay.json", overlay, 0o644))

	// With no confinement root would show nothing more, and the tests mostly wait.
	out := goTool([]string{"GOFLAGS=-buildvcs=false -overlay=" + dir + "/overlay.json", "SBX_TEST_USER=user", "SBX_TEST_HOSTS=this", "SBX_TEST_STANDIN=" + dir},
		"test", "-count=1", "-parallel=8", "-vet=off", "-v", "-tags=standin", "-run", strings.Join(launchTests, "|"), "..")
	for _, name := range launchTests {
		if !strings.Contains(out, "--- PASS: "+name) {
			t.Errorf("%s did not run:\n%s", name, out)
		}
	}
}
