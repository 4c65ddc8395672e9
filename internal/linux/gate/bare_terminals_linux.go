package gate

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// The numbers of /dev/tty and /dev/ptmx.
const controllingTerminal, terminalMaker = 0x500, 0x502

// terminals are the sandbox's own, among the host's in /dev/pts. Each is held by its file there,
// which is unlinked when the terminal ends, and so before its number can pass to one of the user's.
type terminals struct {
	mu   sync.Mutex
	held map[uint64]int
}

// AddTerminal lets commands open the terminal of which init has the master side.
func (b *Bare) AddTerminal(master int) error {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	held, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstat(held, &st); err != nil {
		return errors.Join(err, unix.Close(held))
	}
	t := &b.terminals
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.held[st.Rdev]; ok {
		unix.Close(old)
	} else if t.held == nil {
		t.held = map[uint64]int{}
	}
	t.held[st.Rdev] = held
	return nil
}

func (t *terminals) has(f file) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var st unix.Stat_t
	fd, ok := t.held[f.Rdev]
	return ok && unix.Fstat(fd, &st) == nil && st.Nlink > 0 && nofollow.IDOf(st) == nofollow.IDOf(f.Stat_t)
}

func (r *request) makeTerminal(flags int) answer {
	master, err := r.keep(unix.Open("/dev/ptmx", flags&(unix.O_ACCMODE|unix.O_NONBLOCK)|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	if err == nil {
		err = r.Bare.AddTerminal(master)
	}
	if err != nil {
		return result(err)
	}
	return r.listener.hand(r.id, master, flags)
}

// openControlling opens what /dev/tty means to the caller.
func (r *request) openControlling(flags int) answer {
	const terminalAt, firstMajor = 4, 136                                 // after the name, in proc_pid_stat(5); and that of /dev/pts/0
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(int(r.tid)) + "/stat") // the caller may have been killed
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= terminalAt {
		return result(unix.ENXIO)
	}
	device, _ := strconv.ParseUint(fields[terminalAt], 10, 32) // 0 if it has none
	number := (int(unix.Major(device))-firstMajor)<<8 + int(unix.Minor(device))
	f, err := r.file(route{from: r.root, text: "/dev/pts/" + strconv.Itoa(number)}, false, false)
	if err != nil || !r.Bare.terminals.has(f) {
		return result(unix.ENXIO)
	}
	return r.openAgain(f, flags)
}
