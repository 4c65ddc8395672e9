package seatbelt

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"testing"

	"sbx/internal/sweep"
)

func TestMessagesKeepTheirBytes(t *testing.T) {
	const odd = "caf\xe9 \xff\xfe"
	job := Job{Profile: odd, Trace: true, Scratch: "/" + odd, Sweep: sweep.Job{Paths: []string{"/" + odd}}}
	command := Command{Args: []string{"echo", "", odd}, Env: []string{"A=" + odd}, Dir: "/" + odd}
	var wire bytes.Buffer
	if err := errors.Join(send(&wire, job), send(&wire, command)); err != nil {
		t.Fatal(err)
	}
	if got, err := receive[Job](&wire); err != nil || !reflect.DeepEqual(got, job) {
		t.Errorf("got %#v, %v", got, err)
	}
	if got, err := receive[Command](&wire); err != nil || !reflect.DeepEqual(got, command) {
		t.Errorf("got %#v, %v", got, err)
	}
}

// Signal 0 only asks whether a process is there.
func TestSupervisorObeysUntilToldToLeave(t *testing.T) {
	s := &supervisor{command: os.Getpid()}
	var wire bytes.Buffer
	if err := errors.Join(send(&wire, order{Signal: 0}), send(&wire, order{Leave: true})); err != nil {
		t.Fatal(err)
	}
	cut := bytes.NewReader(wire.Bytes()[:wire.Len()-1])
	if err := s.obey(&wire); err != nil || wire.Len() > 0 {
		t.Errorf("got %v, with %d bytes unread", err, wire.Len())
	}
	if err := s.obey(cut); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("when sbx is killed: got %v", err)
	}
}
