package netproxy

// queuedRequest is FIONREAD from <sys/filio.h>, which x/sys/unix lacks.
const queuedRequest = 0x4004667f
