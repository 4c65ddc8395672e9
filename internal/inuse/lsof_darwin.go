package inuse

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// find asks the system's lsof, as libproc needs cgo. Each line of its output is a letter and a value.
func find(paths []string) (uses []Use, err error) {
	type identity struct{ device, inode uint64 }
	files := map[identity][]string{}
	for _, path := range paths {
		var st syscall.Stat_t
		if syscall.Lstat(path, &st) == nil {
			id := identity{uint64(st.Dev), st.Ino}
			files[id] = append(files[id], path)
		}
	}
	lsof := exec.Command("/usr/sbin/lsof", "-nPw", "-FpcfaDi")
	lsof.Dir, lsof.Env = "/", []string{}
	out, err := lsof.Output()
	if len(out) == 0 && err != nil { // it also fails if it could not see every process
		return nil, fmt.Errorf("lsof: %w", err)
	}
	var u Use
	var id identity
	for line := range strings.Lines(string(out)) {
		switch value := strings.TrimSuffix(line[1:], "\n"); line[0] {
		case 'p':
			u.PID, _ = strconv.Atoi(value)
		case 'c':
			u.Command = value
		case 'f':
			u.Writing, id = false, identity{}
		case 'a':
			u.Writing = value == "w" || value == "u"
		case 'D':
			id.device, _ = strconv.ParseUint(value, 0, 64)
		case 'i':
			id.inode, _ = strconv.ParseUint(value, 10, 64)
			for _, u.Path = range files[id] {
				uses = append(uses, u)
			}
		}
	}
	return uses, nil
}
