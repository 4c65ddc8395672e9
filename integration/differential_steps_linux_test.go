package integration

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The steps of the differential test, as testdata/differential/driver.c takes them and as a person reads them.

// An actor is one of the driver's threads or processes.
type actor int

// The actors of every sequence. Those with higher numbers last for one episode.
const (
	mainThread actor = iota
	siblingThread
	// loneThread has its own descriptors, umask and working directory.
	loneThread
	childProcess
	lastingActors
)

func (a actor) String() string {
	if a < lastingActors {
		return [...]string{"main", "sibling", "lone-thread", "child"}[a]
	}
	return fmt.Sprint("actor", int(a))
}

func (a actor) operand() operand { return named(a.String(), int(a)) }

// A manner is the driver's enum of that name.
type manner int

const (
	inBackground manner = 1 << iota
	unlessFIFO
	interruptedOnce
	restartedOnce
	untilSettled
	infallible
	chained
)

// A register is a letter that holds a step's result for later ones.
type register byte

func (r register) operand() operand { return operand{wire: fmt.Sprint("r", byte(r)), text: string(r)} }

// An operand is an argument of a call.
type operand struct {
	wire, text string
	// value is set for a number.
	value int
	// show is set for memory that the call fills, and keeps what two runs have in common.
	show func([]byte) string
}

func named(text string, value int) operand {
	return operand{wire: fmt.Sprint("n", value), text: text, value: value}
}

func decimal(n int) operand { return named(strconv.Itoa(n), n) }
func octal(n int) operand   { return named(fmt.Sprintf("%#o", n), n) }

// or joins flags.
func (o operand) or(other operand) operand {
	if other.value == 0 {
		return o
	}
	return named(o.text+"|"+other.text, o.value|other.value)
}

func inMemory(text string, data []byte) operand {
	return operand{wire: "x" + hex.EncodeToString(data), text: text}
}

var longRuns = regexp.MustCompile(`n{20,}|(\./){20,}`)

func abridged(s string) string {
	return longRuns.ReplaceAllStringFunc(s, func(run string) string { return fmt.Sprintf("<%d bytes of %s>", len(run), run[:2]) })
}

func cString(s string) operand { return inMemory(abridged(strconv.Quote(s)), []byte(s+"\x00")) }

// atEdge puts the bytes just before memory that cannot be read.
func (o operand) atEdge() operand {
	return operand{wire: "e" + o.wire[1:], text: o.text + " at the end of memory"}
}

func words64(text string, values ...int) operand {
	var data []byte
	for _, v := range values {
		data = binary.NativeEndian.AppendUint64(data, uint64(v))
	}
	return inMemory(text, data)
}

func outBuffer(size int, show func([]byte) string) operand {
	return operand{wire: "o" + strings.Repeat("00", size), text: "_", show: show}
}

func outText(size int) operand {
	return outBuffer(size, func(b []byte) string { return abridged(strconv.Quote(strings.TrimRight(string(b), "\x00"))) })
}

func outStat() operand {
	return outBuffer(binary.Size(unix.Statx_t{}), func(b []byte) string {
		var st unix.Statx_t
		if _, err := binary.Decode(b, binary.NativeEndian, &st); err != nil {
			panic(err) // the buffer was made to fit
		}
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			st.Size = 0 // which depends on the directory's past
		}
		return fmt.Sprintf("{mode %#o, %d links, %d bytes}", st.Mode, st.Nlink, st.Size)
	})
}

// callNumbers are the system calls of this architecture. Any other name is a word of the driver's.
var callNumbers = func() map[string]int {
	all := map[string]int{
		"openat": unix.SYS_OPENAT, "openat2": unix.SYS_OPENAT2, "mkdirat": unix.SYS_MKDIRAT, "mknodat": unix.SYS_MKNODAT,
		"symlinkat": unix.SYS_SYMLINKAT, "linkat": unix.SYS_LINKAT, "renameat": unix.SYS_RENAMEAT, "renameat2": unix.SYS_RENAMEAT2,
		"unlinkat": unix.SYS_UNLINKAT, "truncate": unix.SYS_TRUNCATE, "ftruncate": unix.SYS_FTRUNCATE,
		"fchmod": unix.SYS_FCHMOD, "fchmodat": unix.SYS_FCHMODAT, "fchmodat2": unix.SYS_FCHMODAT2,
		"setxattr": unix.SYS_SETXATTR, "lsetxattr": unix.SYS_LSETXATTR, "fsetxattr": unix.SYS_FSETXATTR,
		"chdir": unix.SYS_CHDIR, "fchdir": unix.SYS_FCHDIR, "umask": unix.SYS_UMASK, "unshare": unix.SYS_UNSHARE,
		"prlimit": unix.SYS_PRLIMIT64, "prctl": unix.SYS_PRCTL, "statx": unix.SYS_STATX,
		"read": unix.SYS_READ, "write": unix.SYS_WRITE, "close": unix.SYS_CLOSE, "dup3": unix.SYS_DUP3,
		"fcntl": unix.SYS_FCNTL, "flock": unix.SYS_FLOCK, "memfd_create": unix.SYS_MEMFD_CREATE,
		"socket": unix.SYS_SOCKET, "bind": unix.SYS_BIND, "listen": unix.SYS_LISTEN, "connect": unix.SYS_CONNECT,
		"getsockname": unix.SYS_GETSOCKNAME,
	}
	maps.Copy(all, oldCallNumbers)
	return all
}()

type driverStep struct {
	actor  actor
	manner manner
	into   register
	call   string
	args   []operand
	// racy is set if another thread may be taking a descriptor, so that this one's number says nothing.
	racy bool
}

func (s *driverStep) wire() string {
	call := s.call
	if number, ok := callNumbers[call]; ok {
		call = strconv.Itoa(number)
	}
	line := fmt.Sprintf("%d %d %d %s", s.actor, s.manner, s.into, call)
	for _, a := range s.args {
		line += " " + a.wire
	}
	return line + "\n"
}

func (s *driverStep) String() string {
	var args []string
	for _, a := range s.args {
		args = append(args, a.text)
	}
	text := fmt.Sprintf("%s(%s)", s.call, strings.Join(args, ", "))
	if s.into != 0 {
		text = string(s.into) + " = " + text
	}
	return fmt.Sprint(s.actor, ": ", text, map[manner]string{
		inBackground: " &", interruptedOnce: " with a signal", restartedOnce: " with a signal under SA_RESTART",
	}[s.manner&(inBackground|interruptedOnce|restartedOnce)])
}

// outcome puts the driver's line for this step in a form that is the same for equal runs.
func (s *driverStep) outcome(line string) (string, error) {
	var how string
	var value, oversize int
	if _, err := fmt.Sscan(line, &how, &value, &oversize); err != nil {
		return "", fmt.Errorf("the driver printed %q: %w", line, err)
	}
	text := strconv.Itoa(value)
	switch {
	case how == "changed":
		return "EINTR, but it had an effect", nil
	case how != "returned" && how != "repeated":
		return how, nil
	case value < 0:
		text = cmp.Or(unix.ErrnoName(unix.Errno(-value)), text)
	case s.racy:
		text = "a descriptor"
	}
	buffers := strings.Fields(line)[3:]
	for _, a := range s.args {
		if a.show == nil || value < 0 {
			continue
		}
		data, err := hex.DecodeString(buffers[0])
		if err != nil {
			return "", err
		}
		text, buffers = text+" "+a.show(data), buffers[1:]
	}
	return text + strings.Repeat(" and SIGXFSZ", oversize), nil
}
