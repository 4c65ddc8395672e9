package bwrap

import (
	"errors"
	"io"
	"testing"
)

func TestLastMessagesOutliveAnUnreadOne(t *testing.T) {
	for _, unread := range []messageKind{msgSignal, msgSignalGroup, msgDial} {
		launcher, theirs, err := newChannelPair()
		if err != nil {
			t.Fatal(err)
		}
		pid1 := channel(rawFD(theirs))
		err = errors.Join(pid1.send(message{kind: msgNotice}), pid1.send(message{kind: msgExited}), launcher.send(message{kind: unread}), theirs.Close())
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range []messageKind{msgNotice, msgExited} {
			if m, err := launcher.receive(); err != nil || m.kind != want {
				t.Errorf("with %d unread: got %d, %v, want %d", unread, m.kind, err, want)
			}
		}
		if _, err := launcher.receive(); !errors.Is(err, io.EOF) {
			t.Errorf("at the end: %v", err)
		}
		launcher.close()
	}
}
