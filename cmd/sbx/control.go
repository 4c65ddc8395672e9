package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sbx"
	"sbx/internal/report"
)

// maxControlLine is the limit on a settings file too.
const maxControlLine = 4 << 20

func openControl(fd int) (*os.File, error) {
	// An inherited descriptor stays open on exec. The runtime's own do not.
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd < 3 || err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, fmt.Errorf("--control-fd %d: want an open descriptor, 3 or above", fd)
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "--control-fd"), nil
}

// followControl replaces the running command's network lists with each line's.
func followControl(control *os.File, cmd *sbx.Cmd) {
	policy, _ := cmd.Policy() // it has started, so this is loaded
	lines := bufio.NewScanner(control)
	lines.Buffer(nil, maxControlLine)
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		network, notices, err := policy.ReplaceNetwork(lines.Bytes())
		if err == nil {
			err = cmd.SetNetwork(network)
		}
		printNotices(notices)
		if err != nil {
			report.Line(os.Stderr, "keeping the network rules as they are: "+err.Error(), hintOf(err))
		}
	}
	if err := lines.Err(); err != nil {
		report.Line(os.Stderr, "no longer reading --control-fd: "+err.Error(), "a line may have at most 4 MiB")
	}
}
