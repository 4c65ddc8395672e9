package seatbelt

import (
	"errors"
	"path/filepath"
	"runtime"
	"unsafe"

	"sbx/internal/fspath"

	"golang.org/x/sys/unix"
)

const setModes = unix.TIOCSETA

// Spell returns a real path as the kernel reports it: with the letter case
// that its directories have on disk, and without /System/Volumes/Data.
func Spell(path string) string {
	if path == "/" {
		return path
	}
	// Directories alone, since a file may be reported by another of its hard links.
	if fd, err := unix.Open(path, unix.O_EVTONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		name, err := fetchName(func(buffer int) error {
			_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, buffer)
			return err
		})
		if err == nil {
			return name
		}
	}
	return filepath.Join(Spell(fspath.Parent(path)), filepath.Base(path))
}

// fetchName returns the string that call puts at the address it is given.
func fetchName(call func(buffer int) error) (string, error) {
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner
	pinner.Pin(buffer)
	defer pinner.Unpin()
	err := call(int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err
}

func unlockTerminal(master int) (device string, err error) {
	if err := errors.Join(unix.IoctlSetInt(master, unix.TIOCPTYGRANT, 0), unix.IoctlSetInt(master, unix.TIOCPTYUNLK, 0)); err != nil {
		return "", err
	}
	return fetchName(func(buffer int) error { return unix.IoctlSetInt(master, unix.TIOCPTYGNAME, buffer) })
}

// parents maps every live process to its parent.
func parents() map[int]int {
	const zombie = 5 // SZOMB in sys/proc.h
	all := map[int]int{}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // there is no other way to find them
	for _, p := range processes {
		if p.Proc.P_stat != zombie {
			all[int(p.Proc.P_pid)] = int(p.Eproc.Ppid)
		}
	}
	return all
}
