package seatbelt

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"sbx/internal/proc"
)

// A tcpSocket is one that a process has open, by its own port.
type tcpSocket struct {
	port    uint16
	listens bool
}

// socketsOf asks the system's lsof, as libproc needs cgo.
func socketsOf(processes proc.Table) (sockets []tcpSocket) {
	if len(processes) == 0 {
		return nil
	}
	var pids []string
	for pid := range processes {
		pids = append(pids, strconv.Itoa(pid))
	}
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	lsof := exec.CommandContext(ctx, lsofTool, "-nPw", "-FnT", "-a", "-iTCP", "-p", strings.Join(pids, ","))
	lsof.Env = []string{}
	out, _ := lsof.Output() // it fails if it finds none, or if a process has ended
	// A socket has a line such as "n127.0.0.1:50000->127.0.0.1:80" or "n*:80", and then one for its state.
	for line := range strings.Lines(string(out)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "n") {
			own, _, _ := strings.Cut(line, "->")
			port, _ := strconv.ParseUint(own[strings.LastIndexByte(own, ':')+1:], 10, 16) // 0 if it is not bound
			sockets = append(sockets, tcpSocket{port: uint16(port)})
		} else if line == "TST=LISTEN" && len(sockets) > 0 {
			sockets[len(sockets)-1].listens = true
		}
	}
	return sockets
}
