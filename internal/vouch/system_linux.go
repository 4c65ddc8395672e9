package vouch

import "golang.org/x/sys/unix"

// These locks belong to an open file, so two sandboxes of one process see each other's.
const setLock, getLock = unix.F_OFD_SETLK, unix.F_OFD_GETLK
