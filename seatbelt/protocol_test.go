package seatbelt

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"

	"sbx/internal/backend"
)

// Signal 0 only asks whether a process is there.
func TestSupervisorObeysUntilToldToLeave(t *testing.T) {
	launcher, theirs, err := backend.NewChannel()
	if err != nil {
		t.Fatal(err)
	}
	fd, _ := syscall.Dup(int(theirs.Fd())) // the next call fails if this has
	control, err := backend.InheritChannel(fd)
	if err := errors.Join(err, theirs.Close(), launcher.Signal(backend.Signal{Number: 0, Group: false}), backend.Send(launcher, backend.Order{Leave: true}), launcher.Close()); err != nil {
		t.Fatal(err)
	}
	defer control.Close()
	s := &supervisor{command: os.Getpid()}
	if err := s.serve(control); err != nil {
		t.Errorf("when told to leave: got %v", err)
	}
	if err := s.serve(control); !errors.Is(err, io.EOF) {
		t.Errorf("when sbx is killed: got %v", err)
	}
}
