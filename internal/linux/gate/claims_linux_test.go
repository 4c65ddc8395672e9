package gate

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

func openDir(t *testing.T, path string) (int, nofollow.FileID) {
	t.Helper()
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	id, _ := nofollow.IDOfFD(fd)
	return fd, id
}

func TestAMoveExcludesOnlyTheCallsBeneathIt(t *testing.T) {
	top := t.TempDir()
	if err := os.MkdirAll(top+"/moved/sub", 0o755); err != nil {
		t.Fatal(err)
	}
	// Each has a gate of its own, as two sandboxes do.
	newRequest := func() *request {
		g := &Gate{}
		g.Shared, _ = openDir(t, top)
		return &request{worker: &worker{Gate: g}}
	}
	mover, call := newRequest(), newRequest()
	moved, movedID := openDir(t, top+"/moved")
	sub, subID := openDir(t, top+"/moved/sub")

	if call.claim(sub, subID) != nil || mover.claim(moved, movedID) != nil || mover.freeze(movedID) != nil {
		t.Fatal("the first call and the freeze should both go through")
	}
	if mover.settle(subID) == nil || mover.again != unix.EXDEV {
		t.Error("the move did not wait for a call that was under way")
	}
	call.release()
	if mover.settle(subID) != nil {
		t.Error("the move waits for a call that has ended")
	}
	if call.claim(openDir(t, top)) != nil {
		t.Error("a call elsewhere waits")
	}
	if call.claim(sub, subID) == nil || call.again != unix.EBUSY {
		t.Error("a call went on beneath a frozen directory")
	}
	mover.release()
	if call.claim(sub, subID) != nil {
		t.Error("the directory stayed frozen")
	}
}

func TestAReservedNameExcludesOnlyCallsAboutIt(t *testing.T) {
	shared, id := openDir(t, t.TempDir())
	newRequest := func() *request { return &request{worker: &worker{Gate: &Gate{Config: Config{Shared: shared}}}} }
	mover, call := newRequest(), newRequest()
	if mover.claim(shared, id) != nil || call.claim(shared, id) != nil || mover.reserve(Entry{id: id, name: "file"}) != nil {
		t.Fatal("the claims and the first reservation should go through")
	}
	if call.reserve(Entry{id: id, name: "other"}) != nil {
		t.Error("a call about another name waits")
	}
	if call.reserve(Entry{id: id, name: "file/"}) == nil || call.again != unix.EBUSY {
		t.Error("a call went on with a reserved name")
	}
	mover.release()
	if call.reserve(Entry{id: id, name: "file"}) != nil {
		t.Error("the name stayed reserved")
	}
}
