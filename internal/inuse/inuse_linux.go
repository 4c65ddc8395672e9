package inuse

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// find goes by inode, since a process in a container knows a file by another path. See proc(5).
func find(paths []string) (uses []Use, err error) {
	files := map[uint64][]file{}
	for _, path := range paths {
		var st unix.Stat_t
		if unix.Lstat(path, &st) == nil {
			files[st.Ino] = append(files[st.Ino], file{path, st.Dev})
		}
	}
	processes, err := os.ReadDir("/proc")
	for _, p := range processes {
		pid, notProcess := strconv.Atoi(p.Name())
		if notProcess != nil {
			continue
		}
		dir := "/proc/" + p.Name()
		for _, u := range append(opened(dir, files), mapped(dir, files)...) {
			command, _ := os.ReadFile(dir + "/comm") // it may have ended
			u.PID, u.Command = pid, strings.TrimSpace(string(command))
			uses = append(uses, u)
		}
	}
	return uses, err
}

type file struct {
	path   string
	device uint64
}

func opened(process string, files map[uint64][]file) (uses []Use) {
	descriptors, _ := os.ReadDir(process + "/fd") // it has ended, or is someone else's
	for _, fd := range descriptors {
		link := process + "/fd/" + fd.Name()
		var target unix.Statx_t
		// Asking a network file system for fresh attributes could hang.
		if unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &target) != nil {
			continue
		}
		for _, f := range files[target.Ino] {
			var st unix.Stat_t
			if f.device == unix.Mkdev(target.Dev_major, target.Dev_minor) && unix.Lstat(link, &st) == nil {
				uses = append(uses, Use{Path: f.path, Writing: st.Mode&unix.S_IWUSR != 0}) // the link's mode is the descriptor's
			}
		}
	}
	return uses
}

// mapped finds the mappings, which outlast their descriptors.
func mapped(process string, files map[uint64][]file) (uses []Use) {
	maps, _ := os.ReadFile(process + "/maps") // as in opened
	for line := range strings.Lines(string(maps)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6) // range, permissions, offset, device, inode, path
		if len(fields) < 6 {
			continue
		}
		inode, _ := strconv.ParseUint(fields[4], 10, 64)
		for _, f := range files[inode] {
			// On btrfs and overlayfs the device here is not the one that stat gives, so the name stands in.
			if strings.HasSuffix(fields[5], f.path[strings.LastIndexByte(f.path, '/'):]) {
				uses = append(uses, Use{Path: f.path, Writing: strings.Contains(fields[1], "w") && strings.HasSuffix(fields[1], "s")})
			}
		}
	}
	return uses
}
