package terminal

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNobody means that no person can be asked.
var ErrNobody = errors.New("the terminal cannot be used for a question")

const (
	// calm is how long the keyboard must be still before a question shows. Keys
	// meant for the command, and the terminal's replies to it, go by first.
	calm = 200 * time.Millisecond
	// maxCalm is how long that is waited for.
	maxCalm = 3 * time.Second
	// sane ends any escape sequence that the command left open, and undoes the
	// colours, character sets and wrapping with which it could hide the question.
	sane = "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h\x1b[?25h\x1b[?2026l\r\n\x1b[J"
)

// Ask shows question and returns the line typed, in lower case, once it is an
// answer. Meanwhile the command's output is held back and it gets no keys.
// The interrupt key goes to the command, and ends the question with ErrNobody.
func (t *Terminal) Ask(ctx context.Context, question string, isAnswer func(string) bool) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || !t.foreground() {
		return "", ErrNobody
	}
	t.flushOutput()
	inner := t.watch()
	if !t.attached {
		if !t.takeKeyboard(inner) {
			return "", ErrNobody
		}
		defer t.detach()
	}
	t.setOutputModes(&t.saved)

	var buf [4096]byte
	for start := time.Now(); ; {
		ready, closing := t.wait(t.fd, unix.POLLIN, calm)
		if closing || time.Since(start) > maxCalm {
			return "", ErrNobody
		}
		if !ready {
			break
		}
		if n, _ := unix.Read(t.fd, buf[:]); n > 0 {
			_, _ = unix.Write(int(t.master.Fd()), buf[:n]) // must not wait under the lock
		}
	}

	t.write(t.fd, []byte(sane))
	for {
		t.write(t.fd, []byte(question))
		line, err := t.readLine(ctx)
		t.write(t.fd, []byte("\n"))
		if line = strings.ToLower(strings.TrimSpace(line)); err != nil || isAnswer(line) {
			return line, err
		}
	}
}

// readLine spoils a line that holds an escape, as every reply of a terminal's does.
func (t *Terminal) readLine(ctx context.Context) (string, error) {
	const spoilt = "\x1b"
	var line []byte
	for {
		ready, closing := t.wait(t.fd, unix.POLLIN, watchEvery)
		if closing || ctx.Err() != nil {
			return "", ErrNobody
		}
		if !ready {
			continue
		}
		var buf [4096]byte
		n, _ := unix.Read(t.fd, buf[:])
		if n <= 0 {
			return "", ErrNobody
		}
		if strings.Contains(string(buf[:n]), spoilt) {
			for ready { // with whatever else comes in the same burst
				if ready, _ = t.wait(t.fd, unix.POLLIN, calm); ready {
					n, _ = unix.Read(t.fd, buf[:])
					ready = n > 0
				}
			}
			return spoilt, nil
		}
		for _, key := range buf[:n] {
			switch {
			case key == '\r' || key == '\n':
				return string(line), nil
			case key == t.saved.Cc[unix.VINTR]:
				t.interrupted = true
				_, _ = unix.Write(int(t.master.Fd()), []byte{key}) // must not wait under the lock
				return "", ErrNobody
			case key == t.saved.Cc[unix.VEOF]:
				return "", ErrNobody
			case (key == t.saved.Cc[unix.VERASE] || key == '\b') && len(line) > 0:
				line = line[:len(line)-1]
				t.write(t.fd, []byte("\b \b"))
			case key >= ' ' && key <= '~':
				line = append(line, key)
				t.write(t.fd, []byte{key})
			}
		}
	}
}

// Confirm is [Prompt] for a yes or no.
func Confirm(question string) (bool, error) {
	line, err := Prompt(question)
	return line == "y" || line == "yes", err
}

// Prompt asks on the controlling terminal, before any command has it, and returns the line in lower case.
// One that does not end counts as empty. Standard input is never the source of the answer.
func Prompt(question string) (string, error) {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", ErrNobody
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
		return "", ErrNobody
	}
	if _, err := io.WriteString(tty, question); err != nil {
		return "", ErrNobody
	}
	line, err := bufio.NewReader(tty).ReadString('\n')
	if err != nil {
		line = ""
	}
	return strings.ToLower(strings.TrimSpace(line)), nil
}
