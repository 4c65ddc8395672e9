package searcher

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
	"sbx/internal/proc"
)

// rights are the lines of /proc/PID/status that bear on what a process may list. Every sandbox sets the last two.
var rights = []string{"Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp"}

// viewOf is the same for two processes that see the same files, may list the same, and run the same build, which
// the messages need. It is "" if this process may not know. A searcher serves only those that have its own view.
func viewOf(pid int) string {
	dir := fmt.Sprint("/proc/", pid)
	mounts, binary := proc.View(pid), proc.BinaryAt(dir+"/exe")
	users, _ := os.Readlink(dir + "/ns/user") // a kernel may have none
	status, err := os.ReadFile(dir + "/status")
	if err != nil || mounts == "" || binary == "" {
		return ""
	}
	view := fmt.Sprintln(mounts, users, binary, nofollow.IDAt(unix.AT_FDCWD, dir+"/root/"))
	for line := range strings.Lines(string(status)) {
		if name, _, _ := strings.Cut(line, ":"); slices.Contains(rights, name) {
			view += line
		}
	}
	return view
}
