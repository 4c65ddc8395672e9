package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"unique"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// A Hash is the [digest] of an object, and its name in the store.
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
	// Untracked is a file in a rebuildable folder that also holds files that git tracks.
	Untracked Kind = 'o'
	// Skipped is what a prompt's checkpoint had no time or room for.
	Skipped Kind = 'k'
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
	// Attrs are a File's or a Dir's extended attributes.
	Attrs Attrs

	// The rest is known only for the workspace.

	stamp stamp
	// unread is set on a file that the cache does not vouch for, and on the directories above it.
	unread bool
	// blocks is how many a file takes, its holes apart.
	blocks   uint32
	children []Entry
}

// Is reports whether e exists and is of that kind.
func (e *Entry) Is(kind Kind) bool { return e != nil && e.Kind == kind }

// isUnknown reports whether e stands for something that was not looked at, and so is never touched.
func (e *Entry) isUnknown() bool { return e.Is(Unreadable) || e.Is(Untracked) || e.Is(Skipped) }

// equals compares all that a rewind restores, the owner apart.
func (e *Entry) equals(other *Entry) bool {
	return e.Kind == other.Kind && e.Mode == other.Mode && e.Hash == other.Hash && e.Target == other.Target && e.Attrs == other.Attrs
}

// room is about what a copy of a file of the workspace takes.
func (e *Entry) room() int64 { return min(e.Size, int64(e.blocks)*blockSize) }

// describe fills in what st says.
func (e *Entry) describe(st *unix.Stat_t) {
	*e = Entry{Name: e.Name, Mode: uint32(st.Mode) & nofollow.Bits, uid: st.Uid, gid: st.Gid} //nolint:unconvert // it is narrower on macOS
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Kind, e.Size, e.stamp = File, st.Size, stampOf(st)
		e.blocks = uint32(min(onDisk(st.Blocks*512)/blockSize, math.MaxUint32))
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

// orAbsent spares a test for nil.
func orAbsent(e *Entry) *Entry {
	if e == nil {
		return new(Entry)
	}
	return e
}

// become keeps nothing of e but its name.
func (e *Entry) become(kind Kind) { *e = Entry{Name: e.Name, Kind: kind} }

func find(entries []Entry, name string) *Entry {
	if i, ok := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) }); ok {
		return &entries[i]
	}
	return nil
}

// Attrs are extended attributes, encoded. Few entries have any, and every
// entry of a workspace is in memory at once, so they take one word.
type Attrs struct{ encoded unique.Handle[string] }

func attrsOf(encoded []byte) Attrs {
	if len(encoded) == 0 {
		return Attrs{}
	}
	return Attrs{unique.Make(string(encoded))}
}

func (a Attrs) text() string {
	if a == (Attrs{}) {
		return ""
	}
	return a.encoded.Value()
}
