//go:build compat

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// To show that a tool leaves /tmp alone, the tests need a /tmp that nothing else uses. And the
// home must be where a user has it: outside /tmp, and in passwd, where the JVM looks for it.
const (
	usersHome       = "/mnt/home"
	usersRuntimeDir = "/mnt/run"
)

var usersDirs = []string{usersHome, usersRuntimeDir, "/var/tmp", "/tmp"}

// This runs in the tests' new mount namespace, before they give up their privileges.
func init() {
	if os.Getenv(stageVar) != "enter" {
		return
	}
	if err := coverUsersDirs(); err != nil {
		fmt.Fprintln(os.Stderr, "making a home and a /tmp for the tools:", err)
		os.Exit(1)
	}
}

func coverUsersDirs() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	uid, err := strconv.Atoi(os.Getenv(uidVar))
	root := os.Getenv("HOME") + "/root"
	errs := []error{err}
	for _, dir := range usersDirs {
		mode := 0o777 | os.ModeSticky
		errs = append(errs, os.MkdirAll(root+dir, 0o755))
		if dir == usersHome || dir == usersRuntimeDir {
			mode, errs = 0o700, append(errs, os.Chown(root+dir, uid, -1))
		}
		errs = append(errs, os.Chmod(root+dir, mode))
	}
	const moved = "/mnt/scratch"
	bind := func(from, to string) error { return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "") }
	return errors.Join(append(errs,
		bind(root+"/mnt", "/mnt"), bind(root+"/var/tmp", "/var/tmp"),
		// A mount in /tmp would keep it from having a layer, so the tests' own files are behind a link.
		os.Mkdir(moved, 0o755), bind(scratch, moved), os.Symlink(moved, root+scratch), bind(root+"/tmp", "/tmp"),
		os.Setenv("HOME", usersHome))...)
}

// wipeUsersFiles spares the tests' own files, and those that stand for /etc's.
func wipeUsersFiles(t *testing.T) {
	spared := []string{scratch, usersHome + "/hosts", usersHome + "/passwd", usersHome + "/resolv.conf"}
	for _, dir := range usersDirs {
		entries, err := os.ReadDir(dir)
		must(t, err)
		for _, e := range entries {
			if path := filepath.Join(dir, e.Name()); !slices.Contains(spared, path) {
				removeAll(path)
			}
		}
	}
}
