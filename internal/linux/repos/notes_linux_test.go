package repos

import (
	"os"
	"testing"

	"sbx/internal/nofollow"

	"golang.org/x/sys/unix"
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

func TestNotesAreBounded(t *testing.T) {
	defer func(real func() int) { maxNotes = real }(maxNotes)
	maxNotes = func() int { return 2 }
	var s notes
	dirs := []string{t.TempDir(), t.TempDir()}
	for _, dir := range dirs {
		fd, id := openDir(t, dir)
		if s.full() || !s.add(note{dir: fd}) || !s.has(id, "") {
			t.Fatal("no note, though there is room")
		}
	}
	if !s.full() {
		t.Error("there is room past the limit")
	}
	if err := os.Remove(dirs[0]); err != nil || s.full() || len(s.take(func(note) bool { return true })) != 1 {
		t.Errorf("a removed directory still takes room: %v", err)
	}
}
