// Package integration tests the real binary against real tools and servers.
//
// TestMain builds sbx, then runs the tests again in network and mount
// namespaces of their own: as an ordinary user and, if it is root, as root.
package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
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
	sbxPath = func() string { path, _ := exec.LookPath("sbx"); return path }()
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
	if scratch, err = os.MkdirTemp("/tmp", ""); err != nil {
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
	var failed []string
	var printing sync.Mutex
	var running sync.WaitGroup
	slots := make(chan struct{}, 2) // one pass alone spends much of its time waiting
	for _, p := range passes(args) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			log := filepath.Join(scratch, p.user+"-"+p.host+".log")
			err := p.run(log)
			out, _ := os.ReadFile(log) // absent if the pass never started
			printing.Lock()
			defer printing.Unlock()
			fmt.Printf("=== as %s, on host %s\n%s", p.user, p.host, out)
			if errors.Is(err, errNoSuchHost) && os.Getenv("CI") == "" {
				fmt.Println(err)
			} else if err != nil {
				failed = append(failed, fmt.Sprintf("as %s on %s: %v", p.user, p.host, err))
			}
		})
	}
	running.Wait()
	if len(failed) > 0 {
		return fmt.Errorf("FAIL %s", strings.Join(failed, "; "))
	}
	return nil
}

var errNoSuchHost = errors.New("this host cannot be made here")

// A pass is one run of the tests.
type pass struct {
	user, host string
	uid        int
	args       []string
}

func passes(args []string) []pass {
	users := []pass{{user: "user", uid: os.Getuid()}}
	if os.Getuid() == 0 {
		users = []pass{{user: "user", uid: ordinaryUID}, {user: "root"}}
	}
	if only := os.Getenv(userVar); only != "" {
		users = slices.DeleteFunc(users, func(p pass) bool { return p.user != only })
	}
	chosen := os.Getenv(hostsVar)
	picked := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-test.run") })
	var all []pass
	for _, h := range hosts {
		for i, p := range users {
			p.host, p.args = h.name, args
			switch {
			case chosen == "" && h.name == "this" && i > 0 && !picked:
				p.args = append(slices.Clone(args), "-test.run="+rootTests)
			case chosen == h.name || chosen == "all" || chosen == "" && h.name == "this":
			case chosen == "" && i == 0 && !picked && runtime.GOOS == "linux":
				p.args = append(slices.Clone(args), "-test.run="+h.coreTests())
			default:
				continue
			}
			if h.bare {
				p.args = append([]string{skipFlag()}, p.args...)
			}
			all = append(all, p)
		}
	}
	return all
}

func (p pass) run(log string) error {
	out, err := os.Create(log)
	if err != nil {
		return err
	}
	defer out.Close()
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return err
	}
	defer removeAll(dir)
	tools := dir + "-bin"
	if err := errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, p.uid, -1), os.Mkdir(tools, 0o755)); err != nil {
		return err
	}
	if err := prepareHost(p.host, tools); err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(scratch, "bin", "tests"), p.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, out, out
	cmd.Env = []string{"PATH=" + tools + ":" + testPath(), "HOME=" + dir, "TMPDIR=" + dir, "CI=" + os.Getenv("CI")}
	for _, pair := range os.Environ() {
		if strings.HasPrefix(pair, "SBX_TEST_") {
			cmd.Env = append(cmd.Env, pair)
		}
	}
	cmd.Env = append(cmd.Env, scratchVar+"="+scratch, hostVar+"="+p.host)
	return runIsolated(cmd, p.uid)
}

func build(path, ldflags string) error {
	// No flag or variable moves the managed settings, so the tests' binary is linked to look elsewhere.
	cmd := exec.Command("go", "build", "-ldflags=-w -X 'sbx/profile.managedDir=$HOME/managed' "+ldflags, "-o", path+".linked", "../cmd/sbx")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if os.Getenv("SBX_TEST_RACE") != "" {
		cmd.Args, cmd.Env = slices.Insert(cmd.Args, 2, "-race"), append(cmd.Env, "CGO_ENABLED=1")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building sbx: %w\n%s", err, out)
	}
	// As "make install" does. The linker's own output is cached in small pages, which are slower to map.
	return errors.Join(exec.Command("install", path+".linked", path).Run(), os.Remove(path+".linked"))
}

// prepare fills scratch with what an ordinary user could not read where it is.
func prepare() error {
	if err := os.Chmod(scratch, 0o755); err != nil {
		return err
	}
	if err := build(filepath.Join(scratch, "bin", "sbx"), ""); err != nil {
		return err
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
