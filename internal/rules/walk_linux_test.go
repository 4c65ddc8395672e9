package rules

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/internal/inputs"
	"sbx/internal/listing"
)

// ranWatching runs the test again in a process that watches as a keeper does, can mount, and cannot override permissions. There it reports false.
func ranWatching(t *testing.T) bool {
	if os.Getenv("IN_NAMESPACE") != "" {
		inputs.Watch()
		return false
	}
	tree := listing.OpenWatched(t.TempDir() + "/listings/probe")
	if tree.Close(); !tree.IsWatched() {
		t.Skip("there is no fanotify here")
	}
	cmd := exec.Command("bwrap", "--unshare-user", "--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN", "--dev-bind", "/", "/", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "IN_NAMESPACE=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return true
}

func TestWatchedWalkMissesNoChange(t *testing.T) {
	if ranWatching(t) {
		return
	}
	top, search, random := t.TempDir(), Search{Records: t.TempDir() + "/listings"}, rand.New(rand.NewPCG(1, 2))
	must(t, syscall.Mount("test", top, "tmpfs", 0, ""))
	defer func() { _ = syscall.Unmount(top, syscall.MNT_DETACH) }()
	somewhere := func() string {
		path := top + "/in"
		for range 1 + random.IntN(3) {
			path += "/" + strconv.Itoa(random.IntN(3))
		}
		return path
	}
	mkdir := func(a, _ string) error { return os.MkdirAll(a, 0o755) }
	changes := []func(a, b string) error{
		mkdir, mkdir, mkdir, os.Rename, os.Symlink,
		func(a, _ string) error { return os.WriteFile(a+"/key.p12", nil, 0o644) },
		func(a, _ string) error { return os.Remove(a + "/key.p12") },
		func(a, _ string) error { return os.RemoveAll(a) },
		func(a, _ string) error { return os.Rename(a, top+"/out") },
		func(a, _ string) error { return os.Rename(top+"/out", a) },
		func(a, _ string) error { return os.WriteFile(top+"/out/key.p12", nil, 0o644) },
		func(a, _ string) error { return os.Chmod(a, []os.FileMode{0, 0o300, 0o600}[random.IntN(3)]) },
		func(a, _ string) error { return os.Chmod(a, 0o755) },
		func(a, _ string) error { return os.Chmod(a, 0o755) },
		func(a, b string) error { return syscall.Mount(a, b, "", syscall.MS_BIND, "") },
		func(a, _ string) error { return syscall.Unmount(a, syscall.MNT_DETACH) },
		func(a, _ string) error { // no event tells of the end of a directory that is still open
			if f, err := os.Open(a); err == nil {
				t.Cleanup(func() { f.Close() })
			}
			_ = os.RemoveAll(a)
			return mkdir(a, "")
		},
	}
	var memo inputs.Memo[[]Match]
	glob, walks := anywhere(top+"/in", "*.p12"), 0
	const rounds = 1500
	for i := range rounds {
		for range 1 + random.IntN(3) {
			_ = changes[random.IntN(len(changes))](somewhere(), somewhere()) // many find nothing to change
		}
		if i%100 == 0 {
			time.Sleep(25 * time.Millisecond) // which makes the stamps count
		}
		got, _ := memo.Get(true, func() ([]Match, error) { walks++; return search.Walk(glob), nil })
		if want := Walk(glob); !reflect.DeepEqual(got, want) {
			t.Fatalf("round %d: got %v, want %v", i, got, want)
		}
	}
	if walks < rounds/20 || walks > rounds/2 {
		t.Errorf("the result was worked out %d times in %d", walks, rounds)
	}
}

func TestWatchedWalkOutlastsLostEvents(t *testing.T) {
	if ranWatching(t) {
		return
	}
	limit, _ := os.ReadFile("/proc/sys/fs/fanotify/max_queued_events")
	most, err := strconv.Atoi(strings.TrimSpace(string(limit)))
	must(t, err)
	top, search := t.TempDir(), Search{Records: t.TempDir() + "/listings"}
	must(t, syscall.Mount("test", top, "tmpfs", 0, ""))
	defer func() { _ = syscall.Unmount(top, syscall.MNT_DETACH) }()
	must(t, os.MkdirAll(top+"/quiet/deep", 0o755))
	must(t, os.Mkdir(top+"/busy", 0o755))
	for i := range most {
		must(t, os.Mkdir(fmt.Sprint(top, "/busy/", i), 0o755))
	}
	search.Walk(anywhere(top, "*.p12"))
	for i := range most {
		must(t, syscall.Rmdir(fmt.Sprint(top, "/busy/", i)))
	}
	must(t, os.WriteFile(top+"/quiet/deep/key.p12", nil, 0o644))
	if got := search.Walk(anywhere(top, "*.p12")); len(got) != 1 {
		t.Errorf("it found %v", got)
	}
}
