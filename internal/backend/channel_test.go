package backend

import (
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"sbx/profile"
)

func newEnds(t *testing.T) (launcher, inside *Channel) {
	t.Helper()
	launcher, theirs, err := NewChannel()
	if err == nil {
		inside = &Channel{socket: theirs}
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { launcher.Close(); inside.Close() })
	return launcher, inside
}

func TestLastMessagesOutliveAnUnreadOne(t *testing.T) {
	for _, unread := range []Order{{Signal: &Signal{Number: syscall.SIGCONT}}, {Signal: &Signal{Group: true}}, {Query: &Query{Dial: 80}}} {
		launcher, inside := newEnds(t)
		last := []Report{{Notice: &profile.Notice{Text: "moved"}}, {Exited: &Exit{}}}
		if err := errors.Join(Send(inside, last[0]), Send(inside, last[1]), Send(launcher, unread), inside.Close()); err != nil {
			t.Fatal(err)
		}
		for _, want := range last {
			if got, _, err := Receive[Report](launcher); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("with %+v unread: got %+v, %v, want %+v", unread, got, err, want)
			}
		}
		if _, _, err := Receive[Report](launcher); !errors.Is(err, io.EOF) {
			t.Errorf("at the end: %v", err)
		}
	}
}

func TestMessagesKeepTheirBytesAndDescriptors(t *testing.T) {
	const odd = "caf\xe9 \xff\xfe"
	launcher, inside := newEnds(t)
	// More than the socket holds at once.
	start := Order{Start: &Command{Args: []string{"echo", "", odd, strings.Repeat("x", 1<<20)}, Env: []string{"A=" + odd}, Dir: "/" + odd}}
	sent := make(chan error, 1)
	go func() {
		sent <- errors.Join(Send(launcher, start, int(os.Stderr.Fd())), Send(launcher, Order{Leave: true}))
	}()
	if got, fds, err := Receive[Order](inside); err != nil || !reflect.DeepEqual(got, start) || len(fds) != 1 {
		t.Errorf("the command changed on the way, with %d descriptors: %v", len(fds), err)
	}
	if got, fds, err := Receive[Order](inside); errors.Join(err, <-sent) != nil || !got.Leave || len(fds) != 0 {
		t.Errorf("got %+v, %v, %v", got, fds, err)
	}
}
