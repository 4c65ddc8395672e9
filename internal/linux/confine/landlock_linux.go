package confine

import (
	"fmt"
	"strconv"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"sbx/internal/linux/forkinit"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// LandlockABI returns the kernel's Landlock version, or 0 if it has none.
func LandlockABI() int { return forkinit.LandlockABI() }

// UsableABI is the version that sbx uses.
func UsableABI() int {
	if limit, err := strconv.Atoi(newestABI); err == nil {
		return min(LandlockABI(), limit)
	}
	return LandlockABI()
}

// newestABI is set when linking, by tests that play an older kernel.
var newestABI string

// changeNames are the rights to make and remove names.
const changeNames = ll.AccessFSMakeReg | ll.AccessFSMakeDir | ll.AccessFSMakeSym | ll.AccessFSMakeFifo | ll.AccessFSMakeSock |
	ll.AccessFSMakeChar | ll.AccessFSMakeBlock | ll.AccessFSRemoveFile | ll.AccessFSRemoveDir

// redirect are the rights without which no link can be made or moved, and no directory moved. The gate keeps them everywhere, to see where paths come to lead.
const redirect = ll.AccessFSMakeSym | ll.AccessFSRemoveDir

// Grants are what a Ruleset leaves open.
type Grants struct {
	// Writable are the places that the command writes to by itself. The gate writes to the others for it.
	Writable []string
	// Sockets are the host's that it may connect to.
	Sockets []rules.Pattern
	// LimitReads closes every file to reading, but for those given to [Ruleset.AllowRead].
	LimitReads bool
}

// A Ruleset closes what a read-only mount leaves open: the host's sockets and
// FIFOs. With the gate it also closes the places that the gate writes to.
type Ruleset struct {
	fd int
	// write and read are the rights to a file's content that it governs.
	write, read uint64
	err         error
}

// NewRuleset returns nil if the host's Landlock is too old to use.
func NewRuleset(mode Mode, grants Grants) (_ *Ruleset, err error) {
	if mode.LandlockABI < abiRefer {
		return nil, nil
	}
	r := &Ruleset{write: ll.AccessFSWriteFile}
	var names, connect uint64
	var attr ll.RulesetAttr
	if mode.LandlockABI >= abiTruncate {
		r.write |= ll.AccessFSTruncate
	}
	if mode.LandlockABI >= abiScopes {
		attr.Scoped = ll.ScopeSignal
	}
	if mode.Filter.Sockets == SocketsLandlock || mode.Filter.Sockets == SocketsListed {
		connect = ll.AccessFSResolveUnix // sockets made inside stay usable
	}
	if mode.Gated() {
		names = changeNames
	}
	if grants.LimitReads {
		r.read = ll.AccessFSReadFile
	}
	attr.HandledAccessFS = r.write | r.read | names | connect | ll.AccessFSRefer
	if r.fd, err = ll.LandlockCreateRuleset(&attr, 0); err != nil {
		return nil, fmt.Errorf("applying Landlock: %w", err)
	}
	r.allowPath("/", ll.AccessFSRefer)
	r.allowPath("/dev", r.write|r.read)
	r.allowPath("/proc", r.write|r.read|names) // no name there can change, and the kernel gives its usual errors
	for _, path := range grants.Writable {
		r.allowPath(path, r.write|names&^redirect)
	}
	if connect != 0 {
		for _, socket := range grants.Sockets {
			for _, path := range socket.Expand() {
				r.allowPath(path, connect)
			}
		}
	}
	return r, nil
}

// AllowRead opens the file or directory that fd holds, and that has this path, to reading.
func (r *Ruleset) AllowRead(fd int, path string) {
	if err := r.allow(fd, r.read); err != nil && err != unix.EBADFD { //nolint:errorlint // a bare errno, for a file that takes no rule and needs none
		r.err = fmt.Errorf("%s: %w", path, err)
	}
}

// AllowStream lets the command open one of its standard streams again, as in "> /dev/stdout", wherever that leads.
func (r *Ruleset) AllowStream(fd int) {
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && r != nil {
		access := map[int]uint64{unix.O_RDONLY: r.read, unix.O_WRONLY: r.write, unix.O_RDWR: r.read | r.write}
		_ = r.allow(fd, access[flags&unix.O_ACCMODE]) // a pipe takes no rule, and needs none
	}
}

// Enforce restricts the calling thread, and uses r up. It fails if any rule could not be added.
func (r *Ruleset) Enforce() error {
	if r == nil {
		return nil
	}
	defer unix.Close(r.fd)
	if r.err != nil {
		return r.err
	}
	return ll.LandlockRestrictSelf(r.fd, 0)
}

// Is reports whether fd is r's.
func (r *Ruleset) Is(fd int) bool { return r != nil && r.fd == fd }

// Close is for the copy that is left when a thread with descriptors of its own has enforced r.
func (r *Ruleset) Close() {
	if r != nil {
		unix.Close(r.fd)
	}
}

func (r *Ruleset) allow(fd int, access uint64) error {
	return ll.LandlockAddPathBeneathRule(r.fd, &ll.PathBeneathAttr{AllowedAccess: access, ParentFd: fd}, 0)
}

// allowPath grants nothing on a path that is absent, hidden or behind a link.
func (r *Ruleset) allowPath(path string, access uint64) {
	fd, err := nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if access&changeNames != 0 && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &^= changeNames
	}
	if err := r.allow(fd, access); err != nil {
		r.err = fmt.Errorf("%s: %w", path, err)
	}
}
