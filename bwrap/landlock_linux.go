package bwrap

import (
	"fmt"
	"strconv"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The Landlock ABI versions that brought what sbx uses.
const (
	abiRefer    = 2 // below it, any file rule forbids renames between directories
	abiTruncate = 3
	abiScopes   = 6
	// UnixSocketABI can judge a connection to a Unix socket by its path.
	UnixSocketABI = 9
)

// LandlockABI returns the kernel's Landlock version, or 0 if it has none.
func LandlockABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	if limit, err := strconv.Atoi(newestABI); err == nil {
		return min(abi, limit)
	}
	return abi
}

// newestABI is set when linking, by tests that play an older kernel.
var newestABI string

// changeNames are the rights to make and remove names.
const changeNames = ll.AccessFSMakeReg | ll.AccessFSMakeDir | ll.AccessFSMakeSym | ll.AccessFSMakeFifo | ll.AccessFSMakeSock |
	ll.AccessFSMakeChar | ll.AccessFSMakeBlock | ll.AccessFSRemoveFile | ll.AccessFSRemoveDir

// landlockRules close what a read-only mount leaves open: the host's sockets and
// FIFOs. With the gate they also close the places that the gate writes to, and
// without capabilities the hidden paths. They are nil if the kernel's Landlock is too old to use.
func (in *initProcess) landlockRules() (*ruleset, error) {
	var reads *readGrants
	defer func() { landlockReads <- reads }()
	if in.abi < abiRefer {
		return nil, nil
	}
	var write, connect uint64 = ll.AccessFSWriteFile, 0
	if in.abi >= abiTruncate {
		write |= ll.AccessFSTruncate
	}
	if in.abi >= UnixSocketABI && !in.AllSockets {
		connect = ll.AccessFSResolveUnix // sockets made inside stay usable
	}
	attr := ll.RulesetAttr{HandledAccessFS: write | connect | ll.AccessFSRefer}
	places, names := in.Plan.Writable(), uint64(0)
	if in.Gate {
		places, names = in.openPlaces(), changeNames
		attr.HandledAccessFS |= names
	}
	limitsReads := !in.Capable && len(in.Plan.Hiding.Dirs) > 0
	if limitsReads {
		attr.HandledAccessFS |= ll.AccessFSReadFile
	}
	if in.abi >= abiScopes {
		attr.Scoped = ll.ScopeSignal
	}
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return nil, err
	}
	rules := &ruleset{fd: fd}

	rules.allowPath("/", ll.AccessFSRefer)
	rules.allowPath("/dev", write)
	rules.allowPath("/proc", write|names) // no name there can change, and the kernel gives its usual errors
	for _, path := range places {
		rules.allowPath(path, write|names)
	}
	for _, stream := range in.streams.fds {
		// For "> /dev/stdout", wherever that leads. Pipes take no rule and need none.
		if flags, err := unix.FcntlInt(uintptr(stream), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY {
			_ = rules.allow(stream, write)
		}
	}
	if limitsReads {
		reads = grantReads(rules, in.Plan, in.streams.fds[:])
	}
	if connect != 0 {
		for _, socket := range in.Sockets {
			for _, path := range socket.Expand() {
				rules.allowPath(path, connect)
			}
		}
	}
	return rules, rules.err
}

type ruleset struct {
	fd  int
	err error
}

// enforce restricts the calling thread, and uses r up.
func (r *ruleset) enforce() error {
	if r == nil {
		return nil
	}
	defer unix.Close(r.fd)
	return ll.LandlockRestrictSelf(r.fd, 0)
}

func (r *ruleset) allow(fd int, access uint64) error {
	return ll.LandlockAddPathBeneathRule(r.fd, &ll.PathBeneathAttr{AllowedAccess: access, ParentFd: fd}, 0)
}

// allowPath grants nothing on a path that is absent, hidden or behind a link.
func (r *ruleset) allowPath(path string, access uint64) {
	fd, err := openNoLinks(unix.AT_FDCWD, path, unix.O_PATH)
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

func openNoLinks(dir int, path string, flags uint64) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}
