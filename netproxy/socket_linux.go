package netproxy

import "golang.org/x/sys/unix"

// queuedRequest is the ioctl that counts a socket's unread bytes.
const queuedRequest = unix.SIOCINQ
