// Package links lets the host's files show in a private directory on which no overlay can be mounted.
//
// The private directory is mounted in place of the host's, and a [Follower] gives it each of the host's entries.
// A small one is copied, and kept in step until a command changes it. A large one is mounted, if that is possible.
// Any other is borrowed: it is a link to the host's directory, which is mounted read-only at another path, its alias.
// Before a command changes a borrowed entry or a mounted file, the gate replaces that with a copy.
package links

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Pair is a private directory and the host's of the same name, by descriptor.
type Pair struct {
	Own, Host int
	// Alias is where a command finds Host.
	Alias string
}

// PlaceholderMode marks an empty entry that has been put in place of a link, to be mounted on.
const PlaceholderMode = unix.S_ISVTX

// open follows no link and enters no mount. The command has a hand in Own, and the workspace may be mounted in that.
func open(dir int, name string, flags, mode uint64) (int, error) {
	return unix.Openat2(dir, name, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Mode: mode, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
}

// In runs use on the subdirectory that both have.
func (p Pair) In(name string, use func(Pair) error) error {
	host, err := open(p.Host, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(host)
	own, err := open(p.Own, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(own)
	return use(Pair{own, host, p.Alias + "/" + name})
}

// List returns up to limit entries of a directory, or with 0 all.
func List(dir, limit int) ([]fs.DirEntry, error) {
	fd, err := open(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), ".")
	defer f.Close()
	entries, err := f.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// RemoveWhiteouts removes what an overlay notes a removed file with, at any depth of Own.
func (p Pair) RemoveWhiteouts() {
	entries, _ := List(p.Own, 0) // what cannot be listed keeps them
	for _, e := range entries {
		if e.Type()&fs.ModeCharDevice != 0 {
			remove(p.Own, e.Name(), false)
		} else if !e.IsDir() {
			continue
		} else if sub, err := open(p.Own, e.Name(), unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
			Pair{Own: sub}.RemoveWhiteouts()
			unix.Close(sub)
		}
	}
}

func readLink(dir int, name string) string {
	var buf [unix.PathMax]byte
	n, _ := unix.Readlinkat(dir, name, buf[:]) // nothing for what is no link
	return string(buf[:max(n, 0)])
}

// Borrows reports whether Own has a link to the host's entry of that name.
func (p Pair) Borrows(name string) bool { return readLink(p.Own, name) == p.Alias+"/"+name }

// Borrow makes that link, unless the name is taken.
func (p Pair) Borrow(name string) error { return unix.Symlinkat(p.Alias+"/"+name, p.Own, name) }

// Arrived returns when an entry came to be at its name, as near as its times tell, or the zero time.
func Arrived(dir int, name string) time.Time {
	if st, exists := stampAt(dir, name); exists {
		return time.Unix(0, st.arrived())
	}
	return time.Time{}
}
