package bwrap

import (
	"strings"
	"testing"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/linux/mount"
	"sbx/internal/rules"
	"sbx/profile"
)

func TestOptions(t *testing.T) {
	points := []fsplan.Point{
		{Path: "/", Kind: fspath.Dir},
		{Path: "/home/.ssh", Kind: fspath.Dir, Access: rules.Hidden, Passed: []string{"/home/.ssh/id", "/home/.ssh/id.pub"}},
		{Path: "/home/.ssh/id.pub", Kind: fspath.File, Setup: fsplan.SetupReserve},
		{Path: "/project", Kind: fspath.Dir, Access: rules.Writable},
		{Path: "/project/.vscode", Kind: fspath.Absent, Setup: fsplan.SetupReserve},
		{Path: "/project/a/b/.env", Kind: fspath.File, Access: rules.Hidden},
		{Path: "/project/token", Kind: fspath.File, Access: rules.Hidden, Masked: true},
	}
	plan := mount.NewPlan(points, map[string]string{"/project/token": "placeholder"}, profile.Isolation{})
	plan.SealProc = false
	options, files := planOptions(plan, 10)
	var got []string
	for _, option := range options[len(namespaces()):] {
		got = append(got, strings.Join(option, " "))
	}
	// The pins come before the mount that covers them, and read-only comes last.
	const want = `--ro-bind / /
--proc /proc
--dev /dev
--perms 1777 --tmpfs /dev/shm
--perms 0000 --dir /dev/.sbx/denied
--perms 0111 --tmpfs /home/.ssh
--symlink /dev/.sbx/denied/x /home/.ssh/id
--ro-bind /home/.ssh/id.pub /home/.ssh/id.pub
--bind /project/a /project/a
--bind /project/a/b /project/a/b
--bind /project /project
--perms 0000 --ro-bind-data 10 /project/a/b/.env
--perms 0400 --ro-bind-data 11 /project/token
--remount-ro /home/.ssh
--remount-ro /dev`
	if text := strings.Join(got, "\n"); text != want || strings.Join(files, "|") != "|placeholder" {
		t.Errorf("got files %q and options:\n%s", files, text)
	}
	if err := checkPlan(plan, options); err != nil {
		t.Error(err)
	}
}

func TestBubblewrapAloneRefusesWhatItCannotBuild(t *testing.T) {
	link := mount.Plan{Mounts: []mount.Mount{{Path: "/project/.envrc", Kind: fspath.Link}}}
	if err := checkPlan(link, nil); err == nil || !strings.Contains(err.Error(), "/project/.envrc") {
		t.Errorf("a link to protect: %v", err)
	}
	if err := checkPlan(link.LeftToGate(nil), nil); err != nil {
		t.Errorf("a link that the gate protects: %v", err)
	}
	if checkPlan(mount.Plan{}, Options{make([]string, maxArgs+1)}) == nil {
		t.Error("too many arguments were accepted")
	}
}
