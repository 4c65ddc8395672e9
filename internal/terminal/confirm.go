package terminal

import (
	"bufio"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Confirm asks for a yes or no on the controlling terminal, before any command
// has it. Standard input is never the source of the answer.
func Confirm(question string) (bool, error) {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false, ErrNobody
	}
	group, err := ForegroundGroup(fd)
	foreground := err == nil && group == unix.Getpgrp()
	// What was typed before the question is no answer to it.
	for n, buf := 1, make([]byte, 4096); foreground && n > 0; {
		n, _ = unix.Read(fd, buf)
	}
	err = unix.SetNonblock(fd, false)
	tty := os.NewFile(uintptr(fd), "/dev/tty")
	defer tty.Close()
	if err != nil || !foreground {
		return false, ErrNobody
	}
	if _, err := io.WriteString(tty, question); err != nil {
		return false, ErrNobody
	}
	line, err := bufio.NewReader(tty).ReadString('\n')
	line = strings.ToLower(strings.TrimSpace(line))
	return err == nil && (line == "y" || line == "yes"), nil
}
