package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// A Hash is the SHA-256 of an object, and its name in the store.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// A Kind is a type of entry. The values are part of the store's format.
type Kind byte

// The kinds.
const (
	File Kind = 'f'
	Dir  Kind = 'd'
	Link Kind = 'l'
	FIFO Kind = 'p'
	// Special is a socket or a device, which cannot be made again.
	Special Kind = 's'
	// LeftOut is a rebuildable folder, or one of sbx's own.
	LeftOut Kind = 'x'
	// Unreadable is closed to the user, or nested too deeply.
	Unreadable Kind = 'u'
	// absent is dropped before a directory is encoded.
	absent Kind = 0
)

// An Entry is one name in a directory, of a checkpoint or of the workspace.
type Entry struct {
	Name string
	Kind Kind
	// Mode holds the permissions, with the set-id and sticky bits.
	Mode     uint32
	uid, gid uint32
	// Size is a File's.
	Size int64
	// Hash names a File's content or a Dir's listing.
	Hash Hash
	// Target is a Link's.
	Target string

	// The rest is known only for the workspace.

	stamp stamp
	// unread is set on a file that the cache does not vouch for, and on the directories above it.
	unread   bool
	children []Entry
}

// Is reports whether e exists and is of that kind.
func (e *Entry) Is(kind Kind) bool { return e != nil && e.Kind == kind }

// describe fills in what st says.
func (e *Entry) describe(st *unix.Stat_t) {
	*e = Entry{Name: e.Name, Mode: uint32(st.Mode) & nofollow.Bits, uid: st.Uid, gid: st.Gid} //nolint:unconvert // it is narrower on macOS
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Kind, e.Size, e.stamp = File, st.Size, stampOf(st)
	case unix.S_IFDIR:
		e.Kind = Dir
	case unix.S_IFLNK:
		e.Kind, e.Mode = Link, 0
	case unix.S_IFIFO:
		e.Kind = FIFO
	default:
		e.Kind, e.Mode = Special, 0
	}
}

// become keeps nothing of e but its name.
func (e *Entry) become(kind Kind) { *e = Entry{Name: e.Name, Kind: kind} }

func find(entries []Entry, name string) *Entry {
	if i, ok := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) }); ok {
		return &entries[i]
	}
	return nil
}

// appendListing encodes a directory, whose entries are sorted by name. Each is
// its kind, name, mode, owner and group, then a file's size and hash, a
// directory's hash or a link's target. Numbers and lengths are varints.
func appendListing(b []byte, entries []Entry) []byte {
	for i := range entries {
		e := &entries[i]
		b = appendText(append(b, byte(e.Kind)), e.Name)
		b = appendNumbers(b, uint64(e.Mode), uint64(e.uid), uint64(e.gid))
		switch e.Kind {
		case File:
			b = append(appendNumbers(b, uint64(e.Size)), e.Hash[:]...)
		case Dir:
			b = append(b, e.Hash[:]...)
		case Link:
			b = appendText(b, e.Target)
		}
	}
	return b
}

func parseListing(data []byte) (entries []Entry, ok bool) {
	for d := (decoder{rest: data}); len(d.rest) > 0; {
		e := Entry{Kind: Kind(d.take(1)[0]), Name: string(d.text())}
		e.Mode, e.uid, e.gid = uint32(d.number()), uint32(d.number()), uint32(d.number())
		switch e.Kind {
		case File:
			e.Size, e.Hash = int64(d.number()), d.hash()
		case Dir:
			e.Hash = d.hash()
		case Link:
			e.Target = string(d.text())
		case FIFO, Special, LeftOut, Unreadable:
		default:
			return nil, false
		}
		sorted := len(entries) == 0 || entries[len(entries)-1].Name < e.Name
		if d.failed || !sorted || e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") {
			return nil, false
		}
		entries = append(entries, e)
	}
	return entries, true
}

func appendText(b []byte, s string) []byte {
	return append(appendNumbers(b, uint64(len(s))), s...)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// A decoder yields zeros once its input has run out.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(n uint64) (b []byte) {
	if n > uint64(len(d.rest)) {
		d.rest, d.failed = nil, true
		return nil
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) number() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) text() []byte { return d.take(d.number()) }

func (d *decoder) hash() (h Hash) {
	copy(h[:], d.take(sha256.Size))
	return h
}
