package searcher

import (
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"sbx/internal/rules"
)

// started returns a query with one match, whose searcher is this test's program again.
func started(t *testing.T) (sockets string, q rules.Query) {
	top, state := t.TempDir(), t.TempDir()
	if err := os.WriteFile(top+"/a.p12", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	sockets, q = state+"/"+socketsDir, queryFor(top, state)
	if err := start(sockets, q.Record(), q); err != nil {
		t.Fatal(err)
	}
	return sockets, q
}

func queryFor(top, state string) rules.Query {
	glob := &rules.FileRule{PathRule: rules.PathRule{Pattern: rules.Pattern{Base: top, Glob: []string{"**", "*.p12"}}}, Effect: rules.DenyRead}
	return rules.Query{Globs: []*rules.FileRule{glob}, Records: state + "/listings"}
}

func TestSearcherEndsWhenIdle(t *testing.T) {
	defer func(real time.Duration) { idle = real }(idle)
	idle = time.Millisecond
	sockets, _ := started(t)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if left, _ := os.ReadDir(sockets); len(left) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("it has left %v", left)
		}
	}
}

func TestOnlyTheSameViewIsServed(t *testing.T) {
	if other := os.Getenv("OTHER_VIEW"); other != "" {
		// Its own searcher would have another socket, so the first's is linked there.
		paths := strings.Split(other, ":")
		sockets, q := paths[0]+"/"+socketsDir, queryFor(paths[1], paths[0])
		entries, _ := os.ReadDir(sockets)
		address, err := open(sockets, q.Record())
		if err != nil {
			t.Fatal(err)
		}
		started, err := address.Start(func(socket string, _ ...*os.File) error {
			_ = os.Remove(socket)
			return os.Link(sockets+"/"+entries[0].Name(), socket)
		})
		if !started || err != nil {
			t.Fatalf("two views have one socket: %v", err)
		} else if channel, err := address.Dial(); err != nil {
			t.Fatal(err)
		} else {
			channel.Close()
		}
		if matches, err := ask(sockets, q.Record(), q); err == nil {
			t.Fatalf("it was told %v", matches)
		}
		return
	}
	sockets, q := started(t)
	if got, err := ask(sockets, q.Record(), q); err != nil || len(got) != 1 || got[0].Rule != q.Globs[0] || !reflect.DeepEqual(got, q.Walk()) {
		t.Fatalf("got %v, %v", got, err)
	}
	cmd := exec.Command("bwrap", "--unshare-user", "--dev-bind", "/", "/", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "OTHER_VIEW="+strings.TrimSuffix(sockets, "/"+socketsDir)+":"+q.Globs[0].Base)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
