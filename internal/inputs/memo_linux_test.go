package inputs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func shell(t *testing.T, dir, code string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", code)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", code, err, out)
	}
}

// worksAgain reports whether a Memo of look is given up after change, having checked that it held before.
func worksAgain(t *testing.T, look, change func()) bool {
	t.Helper()
	Watch()
	var m Memo[int]
	times := 0
	work := func() (int, error) { look(); times++; return times, nil }
	for range 2 {
		if n, _ := m.Get(true, work); n != 1 {
			t.Fatal("it was worked out again with no change")
		}
	}
	change()
	n, _ := m.Get(true, work)
	return n == 2
}

func TestWhatEndsAResult(t *testing.T) {
	const tree = `mkdir -p a/b other; echo 1 > a/b/file; echo 1 > a/b/beside; ln a/b/file other/hard; ln -s ../a/b other/link; ln -s link/file other/second`
	looks := map[string]func(string){
		"read": func(path string) { _, _ = ReadFile(path) },
		"list": func(path string) { _, _ = ReadDir(path) },
		"glob": func(path string) { _, _ = Glob(path) },
		"kind": func(path string) { Note(path, Kind) },
	}
	for _, tt := range []struct {
		look, path, change string
		ends               bool
	}{
		{"read", "a/b/file", "echo 2 > a/b/file", true},
		{"read", "a/b/file", "echo 2 > new; mv new a/b/file", true},
		{"read", "a/b/file", "echo 2 > other/hard", true},
		{"read", "a/b/file", "chmod 0 other/hard", true},
		{"read", "a/b/file", "rm a/b/file", true},
		{"read", "a/b/file", "mv a c; mkdir -p a/b", true},
		{"read", "a/b/file", "chmod 700 a", true},
		{"read", "a/b/file", "cat a/b/file; echo 2 > a/b/beside; touch a/new; mkdir a/b/c", false},
		{"read", "a/no/such/file", "mkdir a/no", true},
		{"read", "a/b/file/under", "rm a/b/file", true},
		{"read", "a/b/new", "touch a/b/NEW", true}, // the same, where case is ignored
		{"read", "other/second", "echo 2 > a/b/file", true},
		{"read", "other/second", "ln -sfn ../a other/link", true},
		{"read", "other/link/../gone", "touch a/gone", true},
		{"read", "other/link/../gone", "touch other/gone", false},
		{"kind", "a/b/new", "ln -s nowhere a/b/new", true},
		{"kind", "a/b/file", "echo 2 > a/b/file", false},
		{"kind", "other/link", "touch a/b/new", false},
		{"list", "other/link", "touch a/b/new", true},
		{"list", "a/b", "rm a/b/beside", true},
		{"list", "a/b", "ln -sf file a/b/beside", true},
		{"list", "a", "rm -r a/b; mkdir a/b", true},
		{"list", "a/b", "echo 2 > a/b/new; mv a/b/new a/b/file; mkdir a/b/lock; rmdir a/b/lock", false},
		{"glob", "a/b/*.conf", "touch a/b/new.conf", true},
	} {
		t.Run(tt.look+" "+tt.path+": "+tt.change, func(t *testing.T) {
			dir := t.TempDir()
			shell(t, dir, tree)
			if got := worksAgain(t, func() { looks[tt.look](dir + "/" + tt.path) }, func() { shell(t, dir, tt.change) }); got != tt.ends {
				t.Errorf("ended: %v", got)
			}
		})
	}
}

func TestLostEventsEndEveryResult(t *testing.T) {
	dir := t.TempDir()
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	most, err := strconv.Atoi(strings.TrimSpace(string(limit)))
	if err != nil {
		t.Fatal(err)
	}
	shell(t, dir, "touch 0 1")
	if !worksAgain(t, func() { _, _ = Stat(dir + "/file") }, func() {
		for i := range most + 1 {
			_ = os.Chmod(filepath.Join(dir, strconv.Itoa(i%2)), 0o600)
		}
	}) {
		t.Error("it outlasted an overflow")
	}
}

// ranInNamespace runs the test again in a process that can mount, and cannot override permissions. There it reports false.
func ranInNamespace(t *testing.T) bool {
	if os.Getenv("IN_NAMESPACE") != "" {
		return false
	}
	cmd := exec.Command("bwrap", "--unshare-user", "--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN", "--dev-bind", "/", "/", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "IN_NAMESPACE=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return true
}

func TestUnreadableFileIsOpenedByAnotherName(t *testing.T) {
	if ranInNamespace(t) {
		return
	}
	dir := t.TempDir()
	shell(t, dir, "mkdir a b; touch a/file; ln a/file b/hard; chmod 0 a/file")
	if !worksAgain(t, func() { _, _ = ReadFile(dir + "/a/file") }, func() { shell(t, dir, "chmod 600 b/hard") }) {
		t.Error("it outlasted the change")
	}
}

func TestMountEndsAResult(t *testing.T) {
	if ranInNamespace(t) {
		return
	}
	dir := t.TempDir()
	defer func() { _ = syscall.Unmount(dir, 0) }()
	if !worksAgain(t, func() { _, _ = Stat(dir + "/file") }, func() {
		if err := syscall.Mount("test", dir, "tmpfs", 0, ""); err != nil {
			t.Fatal(err)
		}
	}) {
		t.Error("it outlasted a mount")
	}
}

func TestWhatIsNeverKept(t *testing.T) {
	Watch()
	dir := t.TempDir()
	shell(t, dir, fmt.Sprintf("mkdir $(seq %d); ln -s loop loop", maxWatches))
	for name, work := range map[string]func() error{
		"an error":                     func() error { return errors.New("failed") },
		"a file system with no events": func() error { _, _ = ReadFile("/proc/uptime"); return nil },
		"a relative path":              func() error { _, _ = Stat("file"); return nil },
		"a loop of links":              func() error { _, _ = Stat(dir + "/loop"); return nil },
		"a change during the work": func() error {
			_, _ = ReadDir(dir)
			shell(t, dir, "touch passing; rm passing")
			return nil
		},
		"a lack of descriptors": func() error {
			var limit syscall.Rlimit
			_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
			_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})
			_, _ = ReadFile(dir + "/1/file")
			return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
		},
		"a check that fails": func() error { Recheck(func() bool { return false }); return nil },
		"too many directories": func() error {
			for i := range maxWatches {
				_, _ = ReadDir(filepath.Join(dir, strconv.Itoa(i+1)))
			}
			return nil
		},
	} {
		var m Memo[int]
		for i := range 3 {
			if n, _ := m.Get(true, func() (int, error) { return i, work() }); n != i {
				t.Errorf("%s: the result was kept", name)
			}
		}
		if left := len(watcher.watches); left > maxWatches/2 {
			t.Errorf("%s: %d watches are left", name, left)
		}
	}
}

func TestStrangersListingHidesNoChange(t *testing.T) {
	dir := t.TempDir()
	var keep func([]os.DirEntry, error)
	look := func() {
		_, _ = ReadDir(dir)
		keep = current.Load().noteListing(dir) // another goroutine begins to list it, and ends after the work
	}
	if !worksAgain(t, look, func() { shell(t, dir, "touch new"); keep(os.ReadDir(dir)) }) {
		t.Error("it outlasted the change")
	}
}

func TestOuterResultHasTheInputsOfAnInner(t *testing.T) {
	dir := t.TempDir()
	var inner Memo[[]byte]
	look := func() {
		_, _ = inner.Get(true, func() ([]byte, error) { data, _ := ReadFile(dir + "/file"); return data, nil })
	}
	Watch()
	look()
	if !worksAgain(t, look, func() { shell(t, dir, "touch file") }) {
		t.Error("it outlasted the change")
	}
}
