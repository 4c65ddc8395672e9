package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyStaleGroupsAreRemoved(t *testing.T) {
	parent := filepath.Join(t.TempDir(), `app-gnome\x2dterminal.slice`) // as systemd spells a dash
	stays := map[string]bool{prefix + "stale": false, prefix + "running": true, "other": true}
	for name := range stays {
		if err := os.MkdirAll(filepath.Join(parent, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	running, err := lock(filepath.Join(parent, prefix+"running"), unix.LOCK_SH)
	if err != nil {
		t.Fatal(err)
	}
	defer running.Close()
	removeStale(parent)
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(parent, name)); (err == nil) != want {
			t.Errorf("%s is there: %t, want %t", name, err == nil, want)
		}
	}
}
