package vouch

// F_OFD_SETLK and F_OFD_GETLK, from sys/fcntl.h. These locks belong to an
// open file, so two sandboxes of one process see each other's.
const setLock, getLock = 90, 92
