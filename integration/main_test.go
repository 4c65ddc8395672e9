// Package integration tests the real binary against real tools and servers.
//
// TestMain builds sbx, then runs the tests again in network and mount
// namespaces of their own: as an ordinary user and, if it is root, as root.
package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	scratchVar = "SBX_TEST_SCRATCH"
	stageVar   = "SBX_TEST_STAGE"
	// userVar, set to "root" or "user", runs the tests as that one alone.
	userVar = "SBX_TEST_USER"
	// ordinaryUID is who the tests run as when root starts them.
	ordinaryUID = 4242
)

var (
	// scratch holds the binaries, a copy of testdata and every test's files.
	scratch = os.Getenv(scratchVar)
	sbxPath = filepath.Join(scratch, "bin", "sbx")
	// isolated is set if the tests have a network of their own.
	isolated = os.Getenv(stageVar) == "isolated"
)

func TestMain(m *testing.M) {
	var err error
	switch stage := os.Getenv(stageVar); {
	case len(os.Args) > 2 && os.Args[1] == helperArg:
		err = runHelper(os.Args[2], os.Args[3:])
	case stage == "":
		err = supervise()
	case stage == "enter":
		err = enter()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func supervise() (err error) {
	// Short, since a socket's path must fit in about 100 bytes.
	if scratch, err = os.MkdirTemp("/tmp", "st"); err != nil {
		return err
	}
	if scratch, err = filepath.EvalSymlinks(scratch); err != nil {
		return err
	}
	defer removeAll(scratch)
	if err := prepare(); err != nil {
		return err
	}
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool {
		return strings.HasPrefix(arg, "-test.testlogfile") || strings.HasPrefix(arg, "-test.gocoverdir")
	})
	users := map[string]int{"user": os.Getuid()}
	if os.Getuid() == 0 {
		users = map[string]int{"user": ordinaryUID, "root": 0}
	}
	var failed []string
	for _, name := range []string{"user", "root"} {
		uid, ok := users[name]
		if only := os.Getenv(userVar); !ok || only != "" && only != name {
			continue
		}
		fmt.Printf("=== as %s\n", name)
		dir := filepath.Join(scratch, name[:1])
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.Chown(dir, uid, -1); err != nil {
			return err
		}
		cmd := exec.Command(filepath.Join(scratch, "bin", "tests"), args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, os.Stdout, os.Stderr
		cmd.Env = []string{scratchVar + "=" + scratch, "PATH=" + testPath(), "HOME=" + dir, "TMPDIR=" + dir, "CI=" + os.Getenv("CI")}
		for _, pair := range os.Environ() {
			if strings.HasPrefix(pair, "SBX_TEST_") {
				cmd.Env = append(cmd.Env, pair)
			}
		}
		if err := runIsolated(cmd, uid); err != nil {
			failed = append(failed, fmt.Sprintf("as %s: %v", name, err))
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("FAIL %s", strings.Join(failed, "; "))
	}
	return nil
}

// prepare fills scratch with what an ordinary user could not read where it is.
func prepare() error {
	if err := os.Chmod(scratch, 0o755); err != nil {
		return err
	}
	// No flag or variable moves the managed settings, so the tests' binary is linked to look elsewhere.
	build := exec.Command("go", "build", "-ldflags=-X 'sbx/profile.managedDir=$HOME/managed'", "-o", filepath.Join(scratch, "bin", "sbx"), "../cmd/sbx")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building sbx: %w\n%s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(scratch, "bin", "tests"), data, 0o755); err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(scratch, "testdata"), os.DirFS("testdata"))
}

// testPath puts the system's tools first, and leaves out those in the real home.
func testPath() string {
	dirs := []string{filepath.Join(scratch, "bin"), "/usr/bin", "/bin", "/usr/sbin", "/sbin"}
	if goTool, err := exec.LookPath("go"); err == nil {
		dirs = slices.Insert(dirs, 1, filepath.Dir(goTool))
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) && !strings.HasPrefix(dir, os.Getenv("HOME")+"/") && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// removeAll copes with the read-only directories that Go's module cache and some tests leave.
func removeAll(dir string) {
	if os.RemoveAll(dir) != nil {
		_ = exec.Command("chmod", "-R", "u+rwx", dir).Run()
		os.RemoveAll(dir)
	}
}
