package remote

import (
	"errors"
	"io"
	"os"
	"strings"

	"sbx/internal/backend"
	"sbx/internal/linux/forkinit"
)

// An Init is a started one, or the bubblewrap around it. It waits for a spec, and ends when the channel is closed.
type Init struct {
	Path    string
	Channel *backend.Channel
	// output is a file in memory with all that it prints.
	output *os.File
	pid    int
}

// StartInit is [forkinit.Start].
func StartInit(r forkinit.Request) (*Init, error) {
	p, err := forkinit.Start(r)
	if _, ok := errors.AsType[forkinit.RunError](err); ok {
		return nil, &backend.UnavailableError{Err: err}
	} else if err != nil {
		return nil, err
	}
	channel, _ := backend.InheritChannel(p.Channel) // it is a socket
	return &Init{Path: r.Path, Channel: channel, output: os.NewFile(uintptr(p.Output), "memory"), pid: p.PID}, nil
}

// MemoryFile is [forkinit.MemoryFile].
func MemoryFile(text string) (*os.File, error) {
	fd, err := forkinit.MemoryFile(text)
	return os.NewFile(uintptr(fd), "memory"), err
}

func (i *Init) wait() {
	if i.pid > 0 {
		forkinit.Wait(i.pid)
		i.pid = 0
	}
}

// printed returns what it has printed so far.
func (i *Init) printed() string {
	const enough = 16 << 10
	text, _ := io.ReadAll(io.NewSectionReader(i.output, 0, enough)) // it is in memory
	return strings.TrimSpace(string(text))
}

// Complaint is for when the channel has closed too soon.
func (i *Init) Complaint() string {
	i.wait()
	return i.printed()
}

// Close ends the sandbox and waits until it has gone.
func (i *Init) Close() {
	i.Channel.Close()
	i.wait()
	i.output.Close()
}
