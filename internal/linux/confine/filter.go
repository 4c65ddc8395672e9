package confine

// These name the seccomp filters that the generator builds and a [Thread] loads.

// Sockets says how a filter treats Unix sockets.
type Sockets string

const (
	// SocketsOpen allows Unix sockets and AF_VSOCK.
	SocketsOpen Sockets = "open"
	// SocketsLandlock allows Unix sockets, because Landlock judges each connection.
	SocketsLandlock Sockets = "landlock"
	// SocketsListed is the same, but init makes those that the policy lists. Landlock knows only the files that were there at the start.
	SocketsListed Sockets = "listed"
	// SocketsBrokered allows stream sockets, because init makes each connection.
	SocketsBrokered Sockets = "brokered"
	// SocketsRefused allows only connected pairs.
	SocketsRefused Sockets = "refused"
	// SocketsMade has init make every socket, where there are no namespaces. It goes with the bare kinds of Files.
	SocketsMade Sockets = "made"
)

// Files says which calls on files a filter hands to init.
type Files string

const (
	// FilesPlain hands over none.
	FilesPlain Files = "plain"
	// FilesNested hands over none, and allows user namespaces, in which init could not follow.
	FilesNested Files = "userns"
	// FilesGated hands over those that change files.
	FilesGated Files = "gate"
	// FilesTraced hands over every open too.
	FilesTraced Files = "trace"
	// FilesBare hands over all that namespaces and read-only mounts would have seen to.
	FilesBare Files = "bare"
	// FilesBareSignals hands over signals too, for a Landlock that cannot judge them.
	FilesBareSignals Files = "bare-signals"
)

// FileSystemIoctls are the types of ioctl that a bare filter hands over. They are those of all file
// systems, and of ext4, FAT, XFS, btrfs, F2FS, bcachefs, NILFS, OCFS2, Ceph, SMB and ZFS.
var FileSystemIoctls = []byte{'f', 0x15, 'v', 'r', 'X', 0x94, 0xf5, 0xbc, 'n', 'o', 0x97, 0xcf, 0x83}

// A bare sandbox's UDP sockets get descriptors in this range, by which the filter tells their writes from all
// others. It lies below select's limit, and beyond what most processes use. Its size is a power of two.
const FirstDatagramFD, DatagramFDs = 896, 64

// A Variant is one filter. Each is whole, since a process can have only one that notifies.
type Variant struct {
	Sockets Sockets
	Files   Files
}

// Gated reports whether init is handed the calls that change files.
func (v Variant) Gated() bool {
	return v.Files == FilesGated || v.Files == FilesTraced || v.Sockets == SocketsMade
}

// Brokers reports whether init makes the connections. Where Landlock could judge them, that is only so as to trace them.
func (v Variant) Brokers() bool {
	return v.Sockets == SocketsBrokered || v.Sockets == SocketsMade || v.Sockets == SocketsLandlock && v.Files == FilesTraced
}

// SeesConnections reports whether init is handed them. Where all are allowed, it makes those to a socket beneath an overlay.
func (v Variant) SeesConnections() bool {
	return v.Brokers() || v.Sockets == SocketsListed || v.Sockets == SocketsOpen && v.Gated()
}

// Notifies reports whether init is handed any call.
func (v Variant) Notifies() bool { return v.Gated() || v.Sockets == SocketsBrokered }

// Variants returns every Variant.
func Variants() []Variant {
	all := []Variant{{SocketsMade, FilesBare}, {SocketsMade, FilesBareSignals}, {SocketsListed, FilesGated}}
	for _, sockets := range []Sockets{SocketsOpen, SocketsLandlock, SocketsBrokered, SocketsRefused} {
		for _, files := range []Files{FilesPlain, FilesNested, FilesGated, FilesTraced} {
			if v := (Variant{sockets, files}); sockets != SocketsRefused || !v.Gated() {
				all = append(all, v)
			}
		}
	}
	return all
}

// File returns the name of the variant's program for a GOARCH.
func (v Variant) File(arch string) string {
	return arch + "-" + string(v.Sockets) + "-" + string(v.Files) + ".bpf"
}

// An Extra is a small filter that is loaded on top of a Variant where the run needs it. None notifies.
type Extra string

const (
	// NoSetID keeps root from leaving a set-user-ID file, or making a set-group-ID one.
	NoSetID Extra = "nosetid"
	// NoOpenat2 takes away the one call whose mode a filter cannot see. Programs fall back on openat.
	NoOpenat2 Extra = "noopenat2"
	// StayDumpable ignores a process's wish to be undumpable, after which an init
	// without capabilities could not read the paths that it gives.
	StayDumpable Extra = "dumpable"
)

// Extras lists every Extra.
var Extras = []Extra{NoSetID, NoOpenat2, StayDumpable}

// File returns the name of the filter's program for a GOARCH.
func (e Extra) File(arch string) string { return arch + "-" + string(e) + ".bpf" }
