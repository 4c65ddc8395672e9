package bwrap

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// The launcher and init talk over one socket pair:
//
//	launcher                                init
//	msgStart (spec, streams and others)    ->
//	                                       <- msgFailed, and that is all; or
//	                                       <- msgSockets (the listeners)
//	                                       <- msgTerminal (both ends), if asked for
//	                                       <- msgRunning
//	msgSignal, msgSignalGroup, msgDial     ->
//	                                       <- msgStopped, msgRefused, msgNotice, msgLost
//	                                       <- msgExited
//
// Init ends the sandbox when the socket closes, so nothing outlives the launcher.
type messageKind byte

const (
	msgStart       messageKind = iota
	msgFailed                  // value: a failure; text: the cause
	msgSockets                 // text: a socketRole for each descriptor
	msgTerminal                //
	msgRunning                 // text: why there is no redirect, a NUL, and the filter.Sockets
	msgSignal                  // value: the signal
	msgSignalGroup             // value: the signal
	msgDial                    // value: a port; the answer is a msgSockets on the descriptor sent with it
	msgStopped                 // value: the signal
	msgRefused                 // value: 1 for a read; text: a path, a NUL, and why; init waits until the descriptor is closed
	msgNotice                  // text: a notice, a NUL, and its hint
	msgLost                    // text: which protection could not be kept
	msgExited                  // value: the wait status
)

type message struct {
	kind  messageKind
	value int
	text  string
	fds   []int
}

func (m message) closeFDs() {
	for _, fd := range m.fds {
		unix.Close(fd)
	}
}

const (
	headerSize = 5
	maxText    = 16 << 10
	maxFDs     = 8
)

// receiveSize is no constant, or the buffer would go on the stack, which has to grow and be cleared.
var receiveSize = headerSize + maxText

// A channel is one end of a SOCK_SEQPACKET pair. It may be written to
// concurrently. Reads block a thread, which spares init a poller.
type channel int

func newChannelPair() (channel, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, os.NewSyscallError("socketpair", err)
	}
	return channel(fds[0]), os.NewFile(uintptr(fds[1]), "channel"), nil
}

func (c channel) send(m message) error {
	data := binary.LittleEndian.AppendUint32([]byte{byte(m.kind)}, uint32(m.value))
	data = append(data, m.text[:min(len(m.text), maxText)]...)
	var rights []byte
	if len(m.fds) > 0 {
		rights = unix.UnixRights(m.fds...)
	}
	return restarting(func() error { return unix.Sendmsg(int(c), data, rights, nil, unix.MSG_NOSIGNAL) })
}

func (c channel) receive() (message, error) {
	data := make([]byte, receiveSize)
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	var n, controlSize int
	err := restarting(func() (err error) {
		n, controlSize, _, _, err = unix.Recvmsg(int(c), data, control, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.ECONNRESET) {
			// The other side has ended with a message unread. The kernel says
			// so once, ahead of the messages that it had sent, which still count.
			return unix.EINTR
		}
		return err
	})
	if err != nil {
		return message{}, err
	}
	if n < headerSize {
		return message{}, io.EOF
	}
	m := message{kind: messageKind(data[0]), value: int(binary.LittleEndian.Uint32(data[1:])), text: string(data[headerSize:n])}
	rights, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err == nil && len(rights) > 0 {
		m.fds, err = unix.ParseUnixRights(&rights[0])
	}
	return m, err
}

func (c channel) close() { unix.Close(int(c)) }

func rawFD(f *os.File) int { return int(f.Fd()) }

func restarting(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return err
		}
	}
}

// closeInBackground spares init the last close of fd, which for netfilter and
// inotify waits some milliseconds for the kernel's other CPUs. It puts a copy
// in a socket that holds itself, for the kernel to collect once init has ended.
func closeInBackground(fd int) {
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = channel(pair[0]).send(message{fds: []int{fd, pair[1]}}) // failing only costs the time
	}
}
